"""Give a syntax tree its meaning as one of the kinds of answer."""

from contextlib import suppress
from dataclasses import replace
from itertools import product

from lm_eval_reasoning.scorers.math import regions, trees, units, vocabulary
from lm_eval_reasoning.scorers.math.answers import (
    Answer,
    Equation,
    Inequality,
    Matrix,
    Ordered,
    Ratio,
    Region,
    Scalar,
    Text,
    Unordered,
    is_name,
)
from lm_eval_reasoning.scorers.math.expressions import expression, scalar
from lm_eval_reasoning.scorers.math.lists import as_list
from lm_eval_reasoning.scorers.math.probing import Prober
from lm_eval_reasoning.scorers.math.trees import Tree, UnreadableError

_MAX_EITHER_SIGNS = 3
_EMPTY_SET = Unordered((), is_set=True)
_PHRASES: dict[str, Answer] = {
    **dict.fromkeys(("no solution", "no solutions", "empty set"), _EMPTY_SET),
    **dict.fromkeys(("no real solution", "no real solutions", "no real roots"), _EMPTY_SET),
    **dict.fromkeys(("all real numbers", "all reals"), regions.REALS),
    **{word: Scalar(trees.number(value)) for value, word in enumerate(vocabulary.NUMBER_WORDS)},
}
_INTERVAL_BRACKETS = {"Interval": "[]", "Interval.open": "()"}
_INTERVAL_BRACKETS |= {"Interval.Lopen": "(]", "Interval.Ropen": "[)"}
_SET_OPERATIONS = {"Union": r"\cup", "Intersection": r"\cap", "Complement": r"\setminus"}
_MIRRORED = {">": "<", ">=": "<="}


def interpret(tree: Tree) -> Answer:
    """Raises `UnreadableError` if the tree has no meaning, such as a sum of two tuples."""
    if tree[0] == "number":
        return Scalar(tree)
    return _Interpreter().listing(tree)


class _Interpreter:
    def __init__(self) -> None:
        self.prober = Prober()

    def listing(self, tree: Tree) -> Answer:
        separators, parts = (tree[1], tree[2:]) if tree[0] == "list" else (frozenset(), (tree,))
        items = self._items(parts)
        if len(items) == 1:
            return items[0]
        if separators == {"or"} and all(self._same_number(items[0], item) for item in items[1:]):
            return items[0]  # "1/4 or 25%" says one thing twice.
        if any(isinstance(item, Inequality | Region) or _is_interval(item) for item in items):
            with suppress(UnreadableError):
                return self._joint_condition(items, separators)
        return as_list(items, separators)

    def _items(self, parts: tuple[Tree, ...]) -> tuple[Answer, ...]:
        choices = [choice for part in parts for choice in _sign_choices(part)]
        if len(choices) > len(parts):
            self.prober.spend(sum(2 for choice in choices for _ in trees.walk(choice)))
        return tuple(map(self._answer, choices))

    def _joint_condition(self, items: tuple[Answer, ...], separators: frozenset[str]) -> Region:
        """A comma means "and" in `x > 1, x < 3`, and "or" in `x < 1, x > 3`."""
        if {"and", "or"} <= separators:
            raise UnreadableError("which of 'and' and 'or' binds first is unknown")
        if "or" not in separators and all(isinstance(item, Inequality) for item in items):
            common = regions.combine(r"\cap", items, self.prober)
            if common.intervals or "and" in separators:
                return common
        elif "or" not in separators and any(
            isinstance(item, Equation | Inequality) for item in items
        ):
            raise UnreadableError("not clearly a union")
        return regions.combine(r"\cup", items, self.prober)

    def _answer(self, tree: Tree) -> Answer:
        self.prober.spend(4)
        match tree:
            case ("group", inner) | ("brackets", "()" | "[]", inner):
                return self.listing(inner)
            case ("brackets", brackets, *items) if len(items) > 1:
                return Ordered(brackets, tuple(map(self._answer, items)))
            case ("power", value, exponent) if _is_transposed(value, exponent):
                return Matrix(tuple(zip(*_rows(self._answer(value)), strict=True)))
            case ("set", *items) | ("call", "FiniteSet", *items):
                return Unordered(self._items(tuple(items)), is_set=True)
            case ("set builder", variable, condition):
                return self._set_builder(variable, self.listing(condition))
            case ("constant", "empty set"):
                return _EMPTY_SET
            case ("constant", "reals"):
                return regions.REALS
            case ("words", words):
                return _PHRASES.get(words.casefold()) or Text(words.casefold())
            case ("quantity", ("numeral", digits), base):
                return Scalar(("variable", digits), base)
            case ("ratio", *terms):
                return Ratio(tuple(map(expression, terms)))
            case ("relation", *parts):
                return self._relation(parts[::2], parts[1::2])
            case ("set operation", first, *rest):
                return self._set_operations(first, rest[::2], rest[1::2])
            case ("sum", ("constant", "reals") as whole, ("product", trees.MINUS_ONE, removed)):
                return self._set_operations(whole, [r"\setminus"], [removed])
            case ("matrix", *rows):
                return _matrix([[*map(self._answer, row[1:])] for row in rows])
            case ("product" | "juxtaposed", *factors, last) if _is_matrix(last):
                return _scaled(self._answer(last), expression(("product", *factors)))
            case ("call", name, *arguments) if name in vocabulary.CONSTRUCTORS:
                return self._printed_value(name, arguments) or scalar(tree)
        return scalar(tree)

    def _printed_value(self, name: str, arguments: list[Tree]) -> Answer | None:
        items = tuple(map(self._answer, arguments))
        if name in _SET_OPERATIONS:
            return regions.combine(_SET_OPERATIONS[name], items, self.prober)
        if name in _INTERVAL_BRACKETS and len(items) == 2:
            left = "(" if items[0] == regions.LOWEST else _INTERVAL_BRACKETS[name][0]
            right = ")" if items[1] == regions.HIGHEST else _INTERVAL_BRACKETS[name][1]
            return regions.as_region(Ordered(left + right, items))
        if name == "Eq" and len(items) == 2:
            return Equation(*items)
        if name.startswith("Point"):
            return Ordered("()", items)
        if name in ("Matrix", "array") and len(items) == 1:
            rows = arguments[0][2:] if arguments[0][0] == "brackets" else ()
            return _matrix([[*_rows(self._answer(row))[0]] for row in rows])
        return None

    def _set_builder(self, variable: str, condition: Answer) -> Region:
        region = regions.as_region(condition, variable)
        if region is None or region.variable != variable:
            raise UnreadableError("not a condition on the set's variable")
        return replace(region, variable=None)

    def _set_operations(self, first: Tree, signs: list[str], operands: list[Tree]) -> Answer:
        if r"\cap" in signs and len(set(signs)) > 1:
            raise UnreadableError("which operation binds first is unknown")
        result = self._answer(first)
        for sign, operand in zip(signs, operands, strict=True):
            result = regions.combine(sign, [result, self._answer(operand)], self.prober)
        return result

    def _relation(self, parts: list[Tree], signs: list[str]) -> Answer:
        sides = [*map(self._answer, parts)]
        if signs[-1] == r"\approx" and not is_name(sides[-2]):
            del sides[-1], signs[-1]  # In "pi \approx 3.14" the exact value is the answer.
        if set(signs) <= {"=", "==", r"\approx"}:
            return self._equation(sides)
        if signs == [r"\in"] and is_name(sides[0]):
            return _membership(*sides)
        if set(signs) <= set(_MIRRORED):
            sides, signs = sides[::-1], [_MIRRORED[sign] for sign in reversed(signs)]
        scalars = tuple(side for side in sides if isinstance(side, Scalar))
        if len(scalars) < len(sides) or not (set(signs) <= {"<", "<="} or signs == [r"\ne"]):
            raise UnreadableError("not a chain of inequalities")
        return Inequality(scalars, tuple(signs))

    def _equation(self, sides: list[Answer]) -> Answer:
        """`x = 2/4 = 1/2` is `x = 1/2`, provided that the working holds."""
        *earlier, last = sides
        names = [side for side in earlier if is_name(side)]
        working = [side for side in earlier if not is_name(side)]
        if not all(self._same_number(side, last) for side in working):
            if len(sides) > 2:
                raise UnreadableError("a chain of unequal values")
            return Equation(*sides)
        if len(names) > 1:
            return Unordered(tuple(Equation(name, last) for name in names))
        return Equation(names[0], last) if names else last

    def _same_number(self, left: Answer, right: Answer) -> bool:
        return (
            isinstance(left, Scalar)
            and isinstance(right, Scalar)
            and not units.conflict(left.unit, right.unit)
            and self.prober.equal(left.pure_value, right.pure_value)
        )


def _membership(name: Answer, container: Answer) -> Answer:
    if isinstance(container, Unordered):
        return Unordered(tuple(Equation(name, item) for item in container.items), is_set=True)
    region = regions.as_region(container)
    if region and isinstance(name, Scalar) and name.value[0] == "variable":
        return replace(region, variable=name.value[1])
    raise UnreadableError("not a set of real numbers")


def _is_interval(answer: Answer) -> bool:
    return isinstance(answer, Ordered) and (
        answer.brackets in ("(]", "[)")
        or not {regions.LOWEST, regions.HIGHEST}.isdisjoint(answer.items)
    )


def _is_matrix(tree: Tree) -> bool:
    return bool(tree[0] == "matrix" or (tree[0] == "brackets" and tree[2][0] == "matrix"))


def _is_transposed(value: Tree, exponent: Tree) -> bool:
    is_tuple = value[0] == "brackets" and len(value) > 3
    return (is_tuple or _is_matrix(value)) and expression(exponent) == ("variable", "T")


def _matrix(rows: list[list[Answer]]) -> Matrix:
    if len(set(map(len, rows))) != 1:
        raise UnreadableError("rows of different lengths")
    return Matrix(tuple(map(tuple, rows)))


def _rows(answer: Answer) -> tuple[tuple[Answer, ...], ...]:
    if isinstance(answer, Matrix):
        return answer.rows
    return (answer.items if isinstance(answer, Ordered) else (answer,),)


def _scaled(matrix: Answer, factor: Tree) -> Matrix:
    def scale(cell: Answer) -> Answer:
        if not isinstance(cell, Scalar):
            raise UnreadableError("not a matrix of numbers")
        return Scalar(("product", factor, cell.value), cell.unit)

    return _matrix([[*map(scale, row)] for row in _rows(matrix)])


def _sign_choices(tree: Tree) -> list[Tree]:
    """Each value of a tree with ± in it. The signs are independent, unless there is a ∓."""
    signs: list[str] = []

    def choose(node: Tree, pluses: list[bool]) -> Tree:
        if node[0] in ("set", "set builder", "list"):  # These list their own choices.
            return node
        if node[0] != "either sign":
            return trees.map_children(node, lambda child: choose(child, pluses))
        signs.append(node[1])
        is_plus = (pluses.pop() if pluses else True) == (node[1] == r"\pm")
        operand = choose(node[2], pluses)
        return operand if is_plus else trees.negative(operand)

    if not any(node[0] == "either sign" for node in trees.walk(tree)):
        return [tree]
    choose(tree, [])
    count = len(signs)
    if count > _MAX_EITHER_SIGNS:
        raise UnreadableError("too many ± signs")
    if r"\mp" in signs:
        return [choose(tree, [plus] * count) for plus in (True, False)]
    return [choose(tree, list(pluses)) for pluses in product((True, False), repeat=count)]
