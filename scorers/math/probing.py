"""Decide whether two expressions are equal: exactly, then at probe points, then with SymPy."""

from collections.abc import Iterator
from decimal import Context, Decimal
from fractions import Fraction

from lm_eval_reasoning.scorers.math import numeric, oversized, trees
from lm_eval_reasoning.scorers.math.numeric import Point, Status, Value
from lm_eval_reasoning.scorers.math.trees import Tree

MAX_STEPS = 60_000

# A tolerance is for numbers. In a formula it only forgives the last digits of a float.
_MAX_FORMULA_TOLERANCE = Fraction(1, 10**9)
_AGREEMENTS_NEEDED = 2
_SMOOTH_CALLS = {"sin", "cos", "tan", "cot", "sec", "csc", "sinh", "cosh", "tanh", "coth", "exp"}
_SMOOTH_CALLS |= {"factorial", "binomial", "percent", "degree"}
_STEPWISE_CALLS = {"floor", "ceil", "gcd", "lcm", "fac2"}
_FIRST_POINT = Point()


class OutOfWorkError(Exception):
    """One comparison has used all the steps it may."""


class Prober:
    """The arithmetic of one comparison, within one budget of work."""

    def __init__(self, tolerance: float = 0.0) -> None:
        self._tolerance = Fraction(str(tolerance)) if tolerance else Fraction(0)
        self._steps = 0
        self._values: dict[tuple[Tree, Point, int], Value] = {}
        self._has_simplified = False

    def spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > MAX_STEPS:
            raise OutOfWorkError

    def equal(self, gold: Tree, other: Tree) -> bool:
        if gold == other:
            return True
        if gold[0] == other[0] == "number" and not self._tolerance:
            return False
        verdict = self._probe(gold, other, self._tolerance)
        if verdict is None:
            gold, other = oversized.with_unknowns(gold, other, self._exact)
            verdict = gold == other or self._probe(gold, other, Fraction(0))
        if verdict is None and self._may_simplify(gold, other):
            from lm_eval_reasoning.scorers.math.symbolic import simplifies_to_zero

            self._has_simplified = True
            return simplifies_to_zero(trees.difference(gold, other))
        return bool(verdict)

    def factor_between(self, gold: Tree, other: Tree) -> Value | None:
        """The constant c, not zero, for which gold = c * other. Both must have a variable."""
        gold_elsewhere, other_elsewhere = trees.renamed(gold), trees.renamed(other)
        if self.equal(gold, gold_elsewhere) or not self.equal(
            ("product", gold, other_elsewhere), ("product", other, gold_elsewhere)
        ):
            return None
        factor = self.value(trees.quotient(gold, other))
        return factor if factor.is_number and (factor.real or factor.imag) else None

    def value(self, tree: Tree) -> Value:
        if tree[0] == "number":
            return Value(Status.EXACT, 0, tree[1])
        return self._evaluate_together([tree], _FIRST_POINT)[0][0]

    def _may_simplify(self, *sides: Tree) -> bool:
        """Once a comparison, and only if neither side can be evaluated."""
        return not self._has_simplified and all(
            self.value(side).status is Status.TOO_LARGE for side in sides
        )

    def _exact(self, tree: Tree) -> Value:
        return self._evaluate(tree, _FIRST_POINT, numeric.BASE_PRECISION)

    def _probe(self, gold: Tree, other: Tree, tolerance: Fraction) -> bool | None:
        """None if the expressions are too large, or defined too rarely, to tell."""
        nodes = [*trees.walk(gold), *trees.walk(other)]
        self.spend(len(nodes))
        names = sorted({node[1] for node in nodes if node[0] in ("variable", "apply")})
        if names:
            tolerance = min(tolerance, _MAX_FORMULA_TOLERANCE)
        elif any(self.value(tree).status is Status.UNDEFINED for tree in (gold, other)):
            return False
        agreements, disagreed = 0, False
        for point in _points(names, nodes):
            (left, right), precision = self._evaluate_together([gold, other], point)
            if not (left.is_number and right.is_number):
                continue
            if _close(left, right, tolerance, precision):
                agreements += 1
            elif left.left_the_reals and right.left_the_reals:
                disagreed = True  # Outside both real domains, only the choice of branch differs.
            else:
                return False
        if agreements >= (_AGREEMENTS_NEEDED if names else 1):
            return True
        return False if disagreed or trees.INFINITY in nodes else None

    def _evaluate_together(self, expressions: list[Tree], point: Point) -> tuple[list[Value], int]:
        """Their values, at a precision that suits the most demanding of them."""
        precision = numeric.BASE_PRECISION
        while True:
            values = [self._evaluate(tree, point, precision) for tree in expressions]
            if not any(value.status is Status.ROUNDED for value in values):
                return values, precision
            span = max(value.span for value in values)
            if span > numeric.MAX_SPAN:
                return [Value(Status.TOO_LARGE, 0) for _ in values], precision
            if numeric.precision_for(span) <= precision:
                return values, precision
            precision = numeric.precision_for(span)

    def _evaluate(self, tree: Tree, point: Point, precision: int) -> Value:
        # The steps are charged even if the process has the value cached: verdicts never
        # depend on what was compared before.
        key = (tree, point, precision)
        value = self._values.get(key)
        if value is None:
            value = self._values[key] = numeric.evaluate(*key)
            self.spend(value.steps)
        self.spend(2 + precision // 100)
        return value


def rounded(value: Fraction) -> Decimal:
    """Few enough digits that two computations of one number agree on them."""
    if value.denominator == 1:
        return Decimal(value.numerator)
    return Context(prec=30).divide(value.numerator, value.denominator)


def _close(gold: Value, other: Value, tolerance: Fraction, precision: int) -> bool:
    if Status.ROUNDED in (gold.status, other.status):
        tolerance += Fraction(1, 1 << numeric.trusted_bits(precision))
    if not tolerance:
        return gold.real == other.real
    if not (gold.imag or other.imag):
        return abs(gold.real - other.real) <= tolerance * abs(gold.real)
    distance = (gold.real - other.real) ** 2 + (gold.imag - other.imag) ** 2
    return distance <= tolerance**2 * (gold.real**2 + gold.imag**2)


def _points(names: list[str], nodes: list[Tree]) -> Iterator[Point]:
    """Smooth functions that agree at random points are one function. Kinks and steps need more."""
    yield _FIRST_POINT
    if not names:
        return
    yield Point(1, Fraction(1, 5))
    yield Point(2, Fraction(3))
    calls = {node[1] for node in nodes if node[0] == "call"}
    has_root = any(node[0] == "power" and not _is_whole_number(node[2]) for node in nodes)
    if calls <= _SMOOTH_CALLS and not has_root:
        return
    literals = [
        max(abs(node[1].numerator), node[1].denominator) for node in nodes if node[0] == "number"
    ]
    reach = min(max([2, *literals]), 10**6)
    for seed, name in enumerate(names, start=3):
        # One variable at a time, so that sqrt(xy) stays sqrt(x) sqrt(y).
        for factor in (-1, -4 * reach, 4 * reach):
            yield Point(seed, Fraction(1), name, factor)
    yield Point(3, Fraction(1, 4 * reach))
    if calls & _STEPWISE_CALLS:
        for seed in range(48):
            scale = Fraction((2, 8, 4 * reach, 4 * reach**2)[seed % 4])
            yield Point(seed, scale, whole_numbers=seed >= 16)


def _is_whole_number(tree: Tree) -> bool:
    return bool(tree[0] == "number" and tree[1].denominator == 1)
