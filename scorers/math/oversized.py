"""Turn numbers too large to compute into formulas, by putting an unknown for a large exponent.

With N for 10^9, `(10^9)!` and `10^9 (10^9 - 1)!` become `N!` and `N (N - 1)!`. What holds for
every N holds for this one.
"""

from collections.abc import Callable
from fractions import Fraction

from lm_eval_reasoning.scorers.math import trees
from lm_eval_reasoning.scorers.math.numeric import Status, Value
from lm_eval_reasoning.scorers.math.trees import Tree

_LARGE = 64
_MAX_FOLDED_BITS = 1000
_MAX_MULTIPLE = 16
_MAX_OFFSET = 32
_GROWING_CALLS = ("factorial", "fac2", "binomial", "exp")
_UNKNOWN: Tree = ("variable", "large number")


def with_unknowns(left: Tree, right: Tree, evaluate: Callable[[Tree], Value]) -> tuple[Tree, Tree]:
    opaque: dict[Tree, Tree] = {}

    def unknown_for(tree: Tree) -> Tree:
        return opaque.setdefault(tree, ("variable", f"large number {len(opaque)}"))

    def fold(tree: Tree) -> Tree:
        tree = trees.map_children(tree, fold)
        parts = trees.children(tree)
        if parts and tree[0] != "apply" and all(part[0] == "number" for part in parts):
            value = evaluate(tree)
            bits = value.real.numerator.bit_length() + value.real.denominator.bit_length()
            if value.status is Status.EXACT and bits <= _MAX_FOLDED_BITS:
                return trees.number(value.real)
        return tree

    def replace(tree: Tree, is_driver: bool = False) -> Tree:
        if tree[0] == "number":
            if abs(tree[1]) <= _LARGE:
                return tree
            return _in_terms_of(anchor, tree[1]) or (unknown_for(tree) if is_driver else tree)
        if is_driver and not trees.variables(tree) and _drivers(tree):
            value = evaluate(tree)
            if not value.is_number or abs(value.real) > _LARGE:
                return unknown_for(tree)
        drivers = _drivers(tree)
        return trees.map_children(tree, lambda part: replace(part, is_driver or part in drivers))

    left, right = fold(left), fold(right)
    sizes = (
        abs(driver[1])
        for tree in (left, right)
        for node in trees.walk(tree)
        for driver in _drivers(node)
        if driver[0] == "number" and abs(driver[1]) > _LARGE
    )
    anchor = min(sizes, default=None)
    return replace(left), replace(right)


def _drivers(tree: Tree) -> Tree:
    """The operands whose size makes this one huge."""
    if tree[0] == "power" or (tree[0] == "call" and tree[1] in _GROWING_CALLS):
        return tree[2:]
    return ()


def _in_terms_of(anchor: Fraction | None, value: Fraction) -> Tree | None:
    if anchor is None:
        return None
    multiple = round(value / anchor)
    offset = value - multiple * anchor
    if abs(multiple) > _MAX_MULTIPLE or abs(offset) > _MAX_OFFSET:
        return None
    return ("sum", ("product", trees.number(multiple), _UNKNOWN), trees.number(offset))
