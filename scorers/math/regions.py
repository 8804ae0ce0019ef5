"""Intervals, inequalities and their unions as subsets of the real line, in one normal form."""

from collections.abc import Callable, Iterable
from decimal import Decimal
from functools import reduce

from lm_eval_reasoning.scorers.math import trees
from lm_eval_reasoning.scorers.math.answers import (
    Answer,
    Equation,
    Inequality,
    Interval,
    Ordered,
    Region,
    Scalar,
    Unordered,
)
from lm_eval_reasoning.scorers.math.probing import Prober, rounded
from lm_eval_reasoning.scorers.math.trees import UnreadableError

LOWEST = Scalar(trees.negative(trees.INFINITY))
HIGHEST = Scalar(trees.INFINITY)
REALS = Region((Interval(LOWEST, HIGHEST, False, False),))

_OPERATIONS: dict[str, Callable[[set[int], set[int]], set[int]]] = {
    r"\cup": set.union,
    r"\cap": set.intersection,
    r"\setminus": set.difference,
}


def as_region(answer: Answer, variable: str | None = None) -> Region | None:
    """The real numbers that `answer` describes, if it describes some."""
    match answer:
        case Region():
            return answer
        case Ordered(brackets, (Scalar() as low, Scalar() as high)) if len(brackets) == 2:
            return Region((Interval(low, high, brackets[0] == "[", brackets[1] == "]"),))
        case Unordered(items, is_set=True):
            points = [item for item in items if isinstance(item, Scalar)]
            return Region(tuple(map(_point, points))) if len(points) == len(items) else None
        case Equation(Scalar(("variable", name)), Scalar() as value):
            return Region((_point(value),), name)
        case Inequality():
            return _solved(answer, variable)
    return None


def could_be_interval(answer: Ordered, prober: Prober) -> bool:
    match answer.items:
        case (Scalar() as low, Scalar() as high):
            start, stop = _position(low, prober), _position(high, prober)
            return start is None or stop is None or start < stop
    return False


def combine(operation: str, parts: Iterable[Answer], prober: Prober) -> Region:
    """The union, intersection or difference of `parts`, its intervals disjoint and in order."""
    regions = [as_region(part) or _not_a_region() for part in parts]
    names = {region.variable for region in regions} - {None}
    if len(names) > 1:
        raise UnreadableError("conditions on different variables")
    name = next(iter(names), None)
    intervals = [interval for region in regions for interval in region.intervals]
    ends = {end: _position(end, prober) for each in intervals for end in (each.low, each.high)}
    positions = {end: position for end, position in ends.items() if position is not None}
    if len(positions) < len(ends):
        if operation != r"\cup":
            raise UnreadableError("the order of the ends is unknown")
        return Region(tuple(intervals), name)

    # Cut the line at every end. Piece 2n is the n-th end, and piece 2n + 1 the gap after it.
    cuts = sorted({position: end for end, position in positions.items()}.items())
    piece_at = {position: 2 * index for index, (position, _) in enumerate(cuts)}
    prober.spend(len(cuts) * len(intervals) // 4)

    def pieces(region: Region) -> set[int]:
        covered: set[int] = set()
        for each in region.intervals:
            low, high = piece_at[positions[each.low]], piece_at[positions[each.high]]
            if low > high:
                raise UnreadableError("an interval that runs backwards")
            covered.update(range(low + (not each.includes_low), high + each.includes_high))
        return covered

    kept = reduce(_OPERATIONS[operation], map(pieces, regions))
    starts = sorted(piece for piece in kept if piece - 1 not in kept)
    stops = sorted(piece for piece in kept if piece + 1 not in kept)
    merged = (
        Interval(cuts[start // 2][1], cuts[(stop + 1) // 2][1], start % 2 == 0, stop % 2 == 0)
        for start, stop in zip(starts, stops, strict=True)
    )
    return Region(tuple(merged), name)


def _not_a_region() -> Region:
    raise UnreadableError("not a set of real numbers")


def _point(value: Scalar) -> Interval:
    return Interval(value, value, True, True)


def _position(end: Scalar, prober: Prober) -> Decimal | None:
    if end in (LOWEST, HIGHEST):
        return Decimal("inf" if end == HIGHEST else "-inf")
    if trees.variables(end.value):
        return None
    value = prober.value(end.pure_value)
    return rounded(value.real) if value.is_number and not value.imag else None


def _solved(inequality: Inequality, variable: str | None) -> Region | None:
    """The region of an inequality that has its variable alone on one side, or in the middle."""
    sides, closed = inequality.sides, [sign == "<=" for sign in inequality.signs]
    places = {2: (0, 1), 3: (1,)}.get(len(sides), ())
    alone = [
        place
        for place in places
        if sides[place].value[0] == "variable"
        and variable in (None, sides[place].value[1])
        and sum(sides[place].value[1] in trees.variables(side.value) for side in sides) == 1
    ]
    if len(alone) != 1:
        return None
    place = alone[0]
    name = sides[place].value[1]
    if inequality.signs == (r"\ne",):
        gap = sides[1 - place]
        halves = Interval(LOWEST, gap, False, False), Interval(gap, HIGHEST, False, False)
        return Region(halves, name)
    low, includes_low = (sides[0], closed[0]) if place else (LOWEST, False)
    high, includes_high = (sides[-1], closed[-1]) if place < len(sides) - 1 else (HIGHEST, False)
    return Region((Interval(low, high, includes_low, includes_high),), name)
