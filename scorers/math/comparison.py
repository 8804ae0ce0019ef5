"""Whether two typed answers are the same. In every pair the gold comes first."""

from collections.abc import Callable, Sequence
from itertools import pairwise

from lm_eval_reasoning.scorers.math import regions, trees, units
from lm_eval_reasoning.scorers.math.answers import (
    Answer,
    Clock,
    Equation,
    Inequality,
    Interval,
    Matrix,
    Ordered,
    Ratio,
    Region,
    Scalar,
    Text,
    Unordered,
    are_roots,
    letter_of,
)
from lm_eval_reasoning.scorers.math.numeric import Value
from lm_eval_reasoning.scorers.math.probing import OutOfWorkError, Prober
from lm_eval_reasoning.scorers.math.reading import Readings

_ALPHABETS_OF_COORDINATES = (set("xyz"), set("abcd"))


def readings_match(gold: Readings, prediction: Readings, tolerance: float) -> bool:
    if gold.spelling == prediction.spelling:
        return bool(gold.spelling)
    is_text = isinstance(gold.likeliest, Text) or isinstance(prediction.likeliest, Text)
    if is_text and gold.spelling.casefold() == prediction.spelling.casefold():
        return True
    predictions = (prediction.likeliest, *prediction.others, *prediction.as_prediction)
    pairs = [(gold.likeliest, each) for each in predictions]
    pairs += [(each, prediction.likeliest) for each in gold.others]
    comparison = _Comparison(tolerance)
    try:
        return any(left and right and comparison.same(left, right) for left, right in pairs)
    except OutOfWorkError:
        return False


class _Comparison:
    def __init__(self, tolerance: float) -> None:
        self.prober = Prober(tolerance)

    def same(self, gold: Answer, other: Answer) -> bool:
        self.prober.spend(4)
        if gold == other:
            return True
        match gold, other:
            case Scalar(), Scalar():
                return self._scalars(gold, other)
            case Clock(), Clock():
                return _same_time(gold, other) or _same_time(other, gold)
            case Ratio(), Ratio():
                return self._in_order(gold.shares, other.shares, self.prober.equal)
            case Ordered(), Ordered():
                return _brackets_agree(gold, other) and self._in_order(
                    gold.items, other.items, self.same
                )
            case Matrix(), Matrix():
                return self._in_order(
                    gold.rows, other.rows, lambda row, twin: self._in_order(row, twin, self.same)
                )
            case Unordered(), Unordered():
                return self._lists(gold, other)
            case Equation(), Equation():
                return self._equations(gold, other)
            case Inequality(), Inequality():
                return self._inequalities(gold, other)
            case Region(), Region():
                variables = {gold.variable, other.variable} - {None}
                return len(variables) < 2 and self._in_any_order(
                    gold.intervals, other.intervals, self._intervals
                )
            case Unordered(is_set=False), Ordered("()", items) if not _named_values(gold):
                # A gold of "5, 1" may be the values of x and y. (1, 5) could be an interval.
                return not regions.could_be_interval(other, self.prober) and self._in_order(
                    gold.items, items, self.same
                )
        if recast := _recast(gold, like=other):
            return self.same(recast, other)
        recast = _recast(other, like=gold)
        return recast is not None and self.same(gold, recast)

    def _scalars(self, gold: Scalar, other: Scalar) -> bool:
        if units.conflict(gold.unit, other.unit):
            return False
        if gold.unit and other.unit and gold.unit != other.unit:
            return self.prober.equal(gold.pure_value, other.pure_value)
        if self.prober.equal(gold.value, other.value) and not self._rescales(gold, other.unit):
            return True
        if gold.unit == other.unit:
            return False
        return self.prober.equal(gold.unit_as_factor, other.unit_as_factor)

    def _rescales(self, gold: Scalar, unit: str | None) -> bool:
        """A bare 40 may be a percentage or degrees, but 0.5 is a share and pi/3 is in radians."""
        if gold.unit:
            return False
        if unit == units.PERCENT:
            return 0 < abs(self.prober.value(gold.value).real) < 1
        return unit == units.DEGREE and ("constant", "pi") in trees.walk(gold.value)

    def _lists(self, gold: Unordered, other: Unordered) -> bool:
        if {gold.link, other.link} == {"and", "or"}:
            return False
        gold_values, other_values = _named_values(gold), _named_values(other)
        only_one_is_named = (gold_values is None) != (other_values is None)
        if only_one_is_named and not are_roots(gold.items + other.items):
            # "x = 1, y = 2" is "1, 2" and not "2, 1".
            return self._in_order(gold_values or gold.items, other_values or other.items, self.same)
        return self._in_any_order(self._members(gold), self._members(other), self.same)

    def _members(self, answer: Unordered) -> Sequence[Answer]:
        if not answer.is_set:
            return answer.items
        distinct: list[Answer] = []
        for item in answer.items:
            if not any(self.same(earlier, item) for earlier in distinct):
                distinct.append(item)
        return distinct

    def _equations(self, gold: Equation, other: Equation) -> bool:
        for left, right in ((other.left, other.right), (other.right, other.left)):
            if self.same(gold.left, left) and self.same(gold.right, right):
                return True
        return self._factor_between((gold.left, gold.right), (other.left, other.right)) is not None

    def _factor_between(self, *relations: tuple[Answer, Answer]) -> Value | None:
        """The constant that turns one relation into the other, once all terms are on the left."""
        gold, other = (_moved_left(*sides) for sides in relations)
        return self.prober.factor_between(gold, other) if gold and other else None

    def _inequalities(self, gold: Inequality, other: Inequality) -> bool:
        gold_region, other_region = regions.as_region(gold), regions.as_region(other)
        if gold_region and other_region and self.same(gold_region, other_region):
            return True
        if gold.signs != other.signs:
            return False
        if self._in_order(gold.sides, other.sides, self.same):
            return True
        for links in zip(pairwise(gold.sides), pairwise(other.sides), strict=True):
            factor = self._factor_between(*links)
            if not factor or factor.imag or (factor.real < 0 and gold.signs != (r"\ne",)):
                return False
        return True

    def _intervals(self, gold: Interval, other: Interval) -> bool:
        return (
            (gold.includes_low, gold.includes_high) == (other.includes_low, other.includes_high)
            and self.same(gold.low, other.low)
            and self.same(gold.high, other.high)
        )

    def _in_order[Item](
        self, gold: Sequence[Item], other: Sequence[Item], same: Callable[[Item, Item], bool]
    ) -> bool:
        return len(gold) == len(other) and all(map(same, gold, other, strict=True))

    def _in_any_order[Item](
        self, gold: Sequence[Item], other: Sequence[Item], same: Callable[[Item, Item], bool]
    ) -> bool:
        if len(gold) != len(other):
            return False
        unmatched = list(other)
        for item in gold:
            place = next((n for n, each in enumerate(unmatched) if same(item, each)), None)
            if place is None:
                return False
            del unmatched[place]
        return True


def _recast(answer: Answer, like: Answer) -> Answer | None:
    """`answer` as a kind nearer to that of `like`, where the two kinds can say the same."""
    match answer, like:
        case Unordered((only,)), _ if not isinstance(like, Region):
            return only
        case Equation(Ordered(_, names), Ordered(_, values)), Unordered(items) if len(names) == len(
            values
        ) and _named_values(like):
            return Unordered(tuple(map(Equation, names, values, strict=True)), link="and")
        case Equation(assignment=(_, value)), _ if not isinstance(like, Unordered) or isinstance(
            value, Unordered
        ):
            return value
        case Unordered(link="and" | None), Ordered() | Matrix() if named := _named_values(answer):
            return Ordered("()", named)
        case Ordered("[]", items), Unordered() if len(items) > 2:
            return Unordered(items)  # A list as Python prints it. Two items would be an interval.
        case Matrix(rows), Ordered(brackets, items) if brackets not in ("(]", "[)"):
            if isinstance(items[0], Ordered):
                return Ordered(brackets, tuple(Ordered("[]", row) for row in rows))
            is_vector = len(rows) == 1 or len(rows[0]) == 1
            return Ordered(brackets, sum(rows, ())) if is_vector else None
        case Ratio(shares=(share,)), Scalar():
            return Scalar(share)
        case (Inequality(), Ordered()) | (Inequality() | Ordered() | Unordered(), Region()):
            return regions.as_region(answer, like.variable if isinstance(like, Region) else None)
    return None


def _named_values(answer: Unordered) -> tuple[Answer, ...] | None:
    """(1, 2) for `x = 1, y = 2`. None unless each item gives a value to a name of its own."""
    named = dict(
        item.assignment for item in answer.items if isinstance(item, Equation) and item.assignment
    )
    if len(named) != len(answer.items) or len(named) < 2:
        return None
    by_letter = {letter_of(name): value for name, value in named.items()}
    if any(by_letter.keys() <= alphabet for alphabet in _ALPHABETS_OF_COORDINATES):
        return tuple(by_letter[letter] for letter in sorted(by_letter))
    return tuple(named.values())


def _moved_left(left: Answer, right: Answer) -> trees.Tree | None:
    if isinstance(left, Scalar) and isinstance(right, Scalar) and not (left.unit or right.unit):
        return trees.difference(left.value, right.value)
    return None


def _brackets_agree(gold: Ordered, other: Ordered) -> bool:
    """Only a pair can be an interval, so only there do round and square brackets differ."""
    kinds = {each.brackets.replace(r"\langle\rangle", "()") for each in (gold, other)}
    return len(kinds) == 1 or (len(gold.items) > 2 and kinds == {"()", "[]"})


def _same_time(one: Clock, other: Clock) -> bool:
    """Whether `other` is `one` without its "p.m.", or on the 24-hour clock."""
    if other.half_of_day or not one.half_of_day or one.minute != other.minute:
        return False
    return other.hour in (one.hour, one.hour % 12 + (12 if one.half_of_day == "p" else 0))
