"""Answers that have the gold's value and still do not answer: the work is left to the reader."""

from collections import Counter
from collections.abc import Iterable, Iterator
from fractions import Fraction

from lm_eval_reasoning.scorers.math import trees
from lm_eval_reasoning.scorers.math.answers import Answer, Equation, Ordered, Scalar, Unordered
from lm_eval_reasoning.scorers.math.trees import Tree

# From this size on, a closed form such as 2^64 - 1 is how people write a number.
_LONG_NUMBER = 10**9
_COUNTING_CALLS = ("factorial", "fac2", "binomial")


def leaves_arithmetic(gold: Answer | None, prediction: Answer | None) -> bool:
    """Whether the gold is worked out, and the prediction still adds or multiplies numbers."""
    nodes = (node for value in _values(prediction) for node in trees.walk(value))
    if not any(map(_is_undone, nodes)):
        return False
    wanted = list(_values(gold))
    return bool(wanted) and all(map(_is_worked_out, wanted))


def restates(gold: Answer | None, prediction: Answer | None, asked: Iterable[Answer]) -> bool:
    """Whether the prediction copies a formula of the question, which the gold has rewritten."""
    wanted, given = list(_values(gold)), list(_values(prediction))
    if len(wanted) != 1 or len(given) != 1 or not trees.children(given[0]):
        return False
    if _ingredients(wanted[0]) == _ingredients(given[0]):
        return False
    return any(given == list(_values(formula)) for formula in asked)


def _values(answer: Answer | None) -> Iterator[Tree]:
    match answer:
        case Scalar(value):
            yield value
        case Equation(assignment=(_, assigned)):
            yield from _values(assigned)
        case Ordered(items=items) | Unordered(items=items):
            for item in items:
                yield from _values(item)


def _ingredients(tree: Tree) -> Counter[object]:
    """What stays when only the order of terms or the place of a sign changes."""
    return Counter(
        abs(node[1]) if node[0] == "number" else tuple(p for p in node if type(p) is not tuple)
        for node in trees.walk(tree)
        if node[0] != "product" and node not in (trees.MINUS_ONE, trees.number(1))
    )


def _fraction(tree: Tree) -> Fraction | None:
    """The value of one number, fraction or mixed number, with its sign."""
    match tree:
        case ("number", value):
            return Fraction(value)
        case ("product", trees.MINUS_ONE, inner) if (value := _fraction(inner)) is not None:
            return -value
        case ("product", ("number", top), ("power", ("number", bottom), trees.MINUS_ONE)) if bottom:
            return Fraction(top / bottom)
        case ("sum", ("number", whole), ("product", ("number", top), _) as part):
            value = _fraction(part)
            is_mixed = whole.denominator == 1 and whole > 0 and top > 0 and value and 0 < value < 1
            return Fraction(whole + value) if is_mixed else None
    return None


def _is_worked_out(tree: Tree) -> bool:
    value = _fraction(tree)
    return value is not None and max(abs(value.numerator), value.denominator) < _LONG_NUMBER


def _is_undone(node: Tree) -> bool:
    if node[0] not in ("sum", "product") or _fraction(node) is not None:
        return False
    operands = [part for part in node[1:] if node[0] == "sum" or not _is_notation(part)]
    return sum(map(_is_arithmetic, operands)) > 1


def _is_notation(factor: Tree) -> bool:
    """A sign, a denominator or a power of ten is part of how one number is written."""
    return factor == trees.MINUS_ONE or (
        factor[0] == "power" and (factor[2] == trees.MINUS_ONE or factor[1] == trees.number(10))
    )


def _is_arithmetic(tree: Tree) -> bool:
    return all(
        node[0] in ("number", "sum", "product", "power")
        or (node[0] == "call" and node[1] in _COUNTING_CALLS)
        for node in trees.walk(tree)
    )
