"""Where two formulas are compared."""

from collections.abc import Iterator
from fractions import Fraction
from itertools import product

from lm_eval_reasoning.scorers.math import trees
from lm_eval_reasoning.scorers.math.numeric import Point
from lm_eval_reasoning.scorers.math.trees import Tree

_SMOOTH_CALLS = {"sin", "cos", "tan", "cot", "sec", "csc", "sinh", "cosh", "tanh", "coth", "exp"}
_SMOOTH_CALLS |= {"factorial", "binomial", "percent", "degree"}
_STEPWISE_CALLS = {"floor", "ceil", "gcd", "lcm", "fac2"}
FIRST_POINT = Point()
_KINKED_CALLS = {"abs", "max", "min"}
# One place between each two small integers, and then far out, on both sides of zero.
_NEAR_HALF = Fraction(487, 1009)
_SWEEP = [
    sign * (size + _NEAR_HALF)
    for size in (*range(13), *(2**power for power in (4, 5, 6, 8, 12, 20, 40)))
    for sign in (1, -1)
]


def probe_points(names: list[str], nodes: list[Tree]) -> Iterator[Point]:
    """Smooth functions that agree at random points are one function. Kinks and steps need more."""
    yield FIRST_POINT
    if not names:
        return
    yield Point(1, Fraction(1, 5))
    yield Point(2, Fraction(3))
    calls = {node[1] for node in nodes if node[0] == "call"}
    if calls <= _SMOOTH_CALLS and not any(map(_is_root, nodes)):
        return
    reach = min(max([2, *_literals(nodes)]), 10**6)
    for seed, name in enumerate(names, start=3):
        # One variable at a time, so that sqrt(xy) stays sqrt(x) sqrt(y).
        for factor in (-1, -4 * reach, 4 * reach):
            yield Point(seed, Fraction(1), name, factor)
    yield Point(3, Fraction(1, 4 * reach))
    if calls & _STEPWISE_CALLS:
        for seed in range(48):
            scale = Fraction((2, 8, 4 * reach, 4 * reach**2)[seed % 4])
            yield Point(seed, scale, whole_numbers=seed >= 16)


def piece_points(names: list[str], nodes: list[Tree]) -> Iterator[Point]:
    """Formulas in pieces may differ only between two kinks, or only at a step."""
    calls = {node[1] for node in nodes if node[0] == "call" and trees.variables(node)}
    if calls & _STEPWISE_CALLS:
        steps = sorted({size + shift for size in _literals(nodes) for shift in (-1, 0, 1)} - {0})
        for step, name in product(steps, names):
            yield Point(4, Fraction(8), name, whole_numbers=True, outlier_value=Fraction(step))
    has_root = any(_is_root(node) and trees.variables(node) for node in nodes)
    if calls & _KINKED_CALLS or (has_root and len(names) <= 2):
        if not has_root:  # so that sqrt(x/y) stays sqrt(xy)/y
            yield Point(4, Fraction(-1))
        for value, name in product(_SWEEP, names):
            yield Point(4, Fraction(1), name, outlier_value=value)


def _literals(nodes: list[Tree]) -> list[int]:
    numbers = (node[1] for node in nodes if node[0] == "number")
    return [max(abs(number.numerator), number.denominator) for number in numbers]


def _is_root(node: Tree) -> bool:
    if node[0] == "power":
        return not (node[2][0] == "number" and node[2][1].denominator == 1)
    return node[:2] in (("call", "sqrt"), ("call", "root"))
