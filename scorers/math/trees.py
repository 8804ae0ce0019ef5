"""Syntax trees: nested tuples `(kind, *parts)`, so they hash, compare and cache by value.

An expression is one of
    ("number", Fraction)    ("variable", name)    ("constant", name)
    ("sum", *terms)         ("product", *factors) ("power", base, exponent)
    ("call", name, *arguments)                    ("apply", variable name, *arguments)
"""

from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import Any

Tree = tuple[Any, ...]


class UnreadableError(Exception):
    """The text is not an answer that the grammar gives a meaning to."""


def number(value: int | Fraction) -> Tree:
    return ("number", Fraction(value))


MINUS_ONE = number(-1)
INFINITY: Tree = ("constant", "infinity")


def negative(tree: Tree) -> Tree:
    return ("number", -tree[1]) if tree[0] == "number" else ("product", MINUS_ONE, tree)


def reciprocal(tree: Tree) -> Tree:
    return ("power", tree, MINUS_ONE)


def quotient(numerator: Tree, denominator: Tree) -> Tree:
    return ("product", numerator, reciprocal(denominator))


def difference(left: Tree, right: Tree) -> Tree:
    return ("sum", left, negative(right))


def children(tree: Tree) -> list[Tree]:
    return [part for part in tree if type(part) is tuple]


def map_children(tree: Tree, change: Callable[[Tree], Tree]) -> Tree:
    return tuple(change(part) if type(part) is tuple else part for part in tree)


def walk(tree: Tree) -> Iterator[Tree]:
    pending = [tree]
    while pending:
        node = pending.pop()
        yield node
        pending += children(node)


def depth(tree: Tree) -> int:
    levels, level = 0, [tree]
    while level:
        levels, level = levels + 1, [child for node in level for child in children(node)]
    return levels


def variables(tree: Tree) -> set[str]:
    return {node[1] for node in walk(tree) if node[0] in ("variable", "apply")}


def renamed(tree: Tree) -> Tree:
    """The same expression in variables of its own."""
    tree = map_children(tree, renamed)
    return (tree[0], f"other {tree[1]}", *tree[2:]) if tree[0] in ("variable", "apply") else tree
