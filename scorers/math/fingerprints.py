"""Keys that equivalent answers share, so that a vote compares few pairs.

A key is made of the values in an answer, and ignores their arrangement. Sharing one is a
reason to compare two answers, never a verdict.
"""

import math
from collections.abc import Hashable, Iterator
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from itertools import pairwise, product

from lm_eval_reasoning.scorers.math import regions, trees
from lm_eval_reasoning.scorers.math.answers import (
    Answer,
    Clock,
    Equation,
    Inequality,
    Matrix,
    Ordered,
    Ratio,
    Region,
    Scalar,
    Text,
    Unordered,
)
from lm_eval_reasoning.scorers.math.numeric import Value
from lm_eval_reasoning.scorers.math.probing import OutOfWorkError, Prober, rounded
from lm_eval_reasoning.scorers.math.reading import read
from lm_eval_reasoning.scorers.math.trees import Tree

_Leaves = list[Tree | str]


@lru_cache(maxsize=16384)
def fingerprints(answer: str, tolerance: float) -> frozenset[Hashable]:
    readings = read(answer)
    keys: set[Hashable] = {readings.spelling.casefold()}
    prober = Prober()
    with suppress(OutOfWorkError):
        for reading in (readings.likeliest, *readings.others, *readings.as_prediction):
            for leaves in _views(reading) if reading else ():
                keys.update(_keys(leaves, prober, tolerance))
    return frozenset(keys)


@lru_cache(maxsize=16384)
def position(answer: str) -> Decimal:
    """A place on the number line, by which answers that are close but not equal can be ordered."""
    likeliest, prober = read(answer).likeliest, Prober()
    leaves = _leaves(likeliest, converted=False, solved=True) if likeliest else ()
    try:
        values = [prober.value(leaf) for leaf in leaves if not isinstance(leaf, str)]
    except OutOfWorkError:
        return Decimal(0)
    return rounded(sum((value.real for value in values), Fraction(0)))


def _views(answer: Answer) -> list[_Leaves]:
    views: list[_Leaves] = []
    for converted, solved in product((False, True), repeat=2):
        view = list(_leaves(answer, converted, solved))
        if view not in views:
            views.append(view)
    return views


def _leaves(answer: Answer, converted: bool, solved: bool) -> Iterator[Tree | str]:
    """`converted` reads 50% as 0.5. `solved` reads `x = 4` and `x < 4` as holding just the 4."""
    parts: tuple[Answer, ...] = ()
    match answer:
        case Scalar():
            yield answer.unit_as_factor if converted else answer.value
        case Text(words):
            yield words
        case Clock(hour, minute):
            yield f"{hour % 12}:{minute}"
        case Ratio():
            yield from answer.shares
        case Ordered(items=parts) | Unordered(items=parts):
            pass
        case Matrix(rows):
            parts = sum(rows, ())
        case Region(intervals):
            parts = tuple(end for each in intervals for end in (each.low, each.high))
        case Equation(assignment=(_, value)) if solved:
            parts = (value,)
        case Inequality() if solved and (region := regions.as_region(answer)):
            parts = (region,)
        case Equation(Scalar() as left, Scalar() as right):
            yield _scale_free(left, right)
        case Equation(left, right):
            parts = (left, right)
        case Inequality(sides):
            yield from (_scale_free(*link) for link in pairwise(sides))
    for part in parts:
        yield from _leaves(part, converted, solved)


def _scale_free(left: Scalar, right: Scalar) -> Tree:
    """The same for `x + y = 1` and `2 = 2x + 2y`."""
    zero = trees.difference(left.value, right.value)
    return trees.quotient(zero, trees.renamed(zero))


def _keys(leaves: _Leaves, prober: Prober, tolerance: float) -> Iterator[Hashable]:
    literals: set[Tree | str] = set()
    values: list[Value] = []
    for leaf in leaves:
        if isinstance(leaf, str) or not (value := prober.value(leaf)).is_number:
            literals.add(leaf)
        else:
            values.append(value)
    if not tolerance:
        yield frozenset(literals).union((rounded(v.real), rounded(v.imag)) for v in values)
        return
    squares = [value.real**2 + value.imag**2 for value in values]
    if not any(squares):
        yield frozenset(literals)
        return
    # Magnitudes within the tolerance fall in the same band or in neighbouring ones.
    largest = max(squares)
    size = (math.log(largest.numerator) - math.log(largest.denominator)) / 2
    band = math.floor(size / (1e-9 - math.log1p(-tolerance)))
    yield from ((frozenset(literals), band + step) for step in (0, 1))
