"""Decide whether two expressions are equal: exactly, then at probe points, then with SymPy."""

from collections.abc import Iterable
from contextlib import suppress
from decimal import Context, Decimal
from fractions import Fraction

from lm_eval_reasoning.scorers.math import numeric, oversized, trees
from lm_eval_reasoning.scorers.math.numeric import Point, Status, Value
from lm_eval_reasoning.scorers.math.points import FIRST_POINT, piece_points, probe_points
from lm_eval_reasoning.scorers.math.trees import Tree

MAX_STEPS = 60_000

# A tolerance is for numbers. In a formula it only forgives the last digits of a float.
_MAX_FORMULA_TOLERANCE = Fraction(1, 10**9)
_AGREEMENTS_NEEDED = 2


class OutOfWorkError(Exception):
    """One comparison has used all the steps it may."""


class Prober:
    """The arithmetic of one comparison, within one budget of work."""

    def __init__(self, tolerance: float = 0.0) -> None:
        self._tolerance = Fraction(str(tolerance)) if tolerance else Fraction(0)
        self._steps = 0
        self._values: dict[tuple[Tree, Point, int], Value] = {}
        self._has_simplified = False
        self._spare: Prober | None = None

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
        return self._evaluate_together([tree], FIRST_POINT)[0][0]

    def _may_simplify(self, *sides: Tree) -> bool:
        """Once a comparison, and only if neither side can be evaluated."""
        return not self._has_simplified and all(
            self.value(side).status is Status.TOO_LARGE for side in sides
        )

    def _exact(self, tree: Tree) -> Value:
        return self._evaluate(tree, FIRST_POINT, numeric.BASE_PRECISION)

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
        for point in probe_points(names, nodes):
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
            return not (names and self._differ(gold, other, tolerance, piece_points(names, nodes)))
        return False if disagreed or trees.INFINITY in nodes else None

    def _differ(
        self, gold: Tree, other: Tree, tolerance: Fraction, points: Iterable[Point]
    ) -> bool:
        """A search of the real domain, on a second budget, whose end rejects nothing."""
        self._spare = self._spare or Prober()
        with suppress(OutOfWorkError):
            for point in points:
                values, precision = self._spare._evaluate_together([gold, other], point)
                are_real = all(value.is_number and not value.left_the_reals for value in values)
                if are_real and not _close(values[0], values[1], tolerance, precision):
                    return True
        return False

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
