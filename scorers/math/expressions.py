"""Reduce a syntax tree to an expression, with the percent or degree sign that ends it."""

from lm_eval_reasoning.scorers.math import trees, units, vocabulary
from lm_eval_reasoning.scorers.math.answers import Scalar
from lm_eval_reasoning.scorers.math.trees import Tree, UnreadableError

_BINARY_CALLS = ("root", "binomial", "log", "Rational", "Fraction")
_VARIADIC_CALLS = ("max", "min", "gcd", "lcm")
_LOGARITHM_BASES = {"lg": 10, "log10": 10, "log2": 2}


def scalar(tree: Tree) -> Scalar:
    if tree[0] == "quantity":
        inner = scalar(tree[1])
        return Scalar(inner.value, f"{inner.unit} {tree[2]}" if inner.unit else tree[2])
    return _split_final_sign(expression(tree))


def expression(tree: Tree) -> Tree:
    match tree:
        case ("number" | "variable", _) | ("constant", "pi" | "e" | "i" | "infinity"):
            return tree
        case ("group", inner) | ("brackets", "()" | "[]", inner):
            return expression(inner)
        case ("fraction", top, bottom) | ("call", "Rational" | "Fraction", top, bottom):
            return trees.quotient(expression(top), expression(bottom))
        case ("juxtaposed", *factors):
            return ("product", *map(expression, factors))
        case ("sum" | "product" | "power" | "apply", *_):
            return trees.map_children(tree, expression)
        case ("call", name, *arguments):
            return _call(name, [*map(expression, arguments)])
    raise UnreadableError(f"a {tree[0]} inside an expression")


def _call(name: str, arguments: list[Tree]) -> Tree:
    if len(arguments) == 1 and name in _LOGARITHM_BASES:
        return ("call", "log", arguments[0], trees.number(_LOGARITHM_BASES[name]))
    if len(arguments) == 1 and name == "log":
        return ("call", "ln", arguments[0])
    if len(arguments) == 1 and name == "cbrt":
        return ("call", "root", arguments[0], trees.number(3))
    if name in _VARIADIC_CALLS:
        fits = len(arguments) > 1
    else:
        fits = len(arguments) == (2 if name in _BINARY_CALLS else 1)
    if not fits or name in vocabulary.CONSTRUCTORS:
        raise UnreadableError(f"{name} of {len(arguments)} arguments")
    return ("call", name, *arguments)


def _split_final_sign(tree: Tree) -> Scalar:
    """The sign that ends 45°, -5% or 45/2° is a unit. The one in 90° - x is part of the formula."""
    match tree:
        case ("call", "percent" | "degree" as name, value):
            return Scalar(value, units.PERCENT if name == "percent" else units.DEGREE)
        case ("product", *factors, last) if (split := _split_final_sign(last)).unit:
            return Scalar(("product", *factors, split.value), split.unit)
        case ("power", base, trees.MINUS_ONE) if base[:2] in (
            ("call", "percent"),
            ("call", "degree"),
        ):
            split = _split_final_sign(base)
            return Scalar(trees.reciprocal(split.value), split.unit)
    return Scalar(tree)
