"""The kinds of answer."""

from collections.abc import Iterable
from dataclasses import dataclass

from lm_eval_reasoning.scorers.math import trees, units
from lm_eval_reasoning.scorers.math.trees import Tree

_UNITS_THAT_ARE_NUMBERS = {units.PERCENT: "percent", units.DEGREE: "degree"}


@dataclass(frozen=True)
class Scalar:
    """A number or an expression, perhaps with a unit."""

    value: Tree
    unit: str | None = None

    @property
    def pure_value(self) -> Tree:
        """50% as 1/2 and 90° as pi/2. Any other unit is left out."""
        conversion = _UNITS_THAT_ARE_NUMBERS.get(self.unit or "")
        return ("call", conversion, self.value) if conversion else self.value

    @property
    def unit_as_factor(self) -> Tree:
        """As `pure_value`, but five metres is also what `5m` may have meant."""
        if self.unit and len(self.unit) == 1:
            return ("product", self.value, ("variable", self.unit))
        return self.pure_value


@dataclass(frozen=True)
class Text:
    words: str


@dataclass(frozen=True)
class Clock:
    hour: int
    minute: int
    half_of_day: str | None


@dataclass(frozen=True)
class Ratio:
    terms: tuple[Tree, ...]

    @property
    def shares(self) -> tuple[Tree, ...]:
        return tuple(trees.quotient(term, self.terms[-1]) for term in self.terms[:-1])


@dataclass(frozen=True)
class Ordered:
    """Items in brackets. A pair may also be an interval: the other answer decides."""

    brackets: str
    items: tuple[Answer, ...]


@dataclass(frozen=True)
class Unordered:
    """A bare list, in which repeats count, or a set, in which they do not."""

    items: tuple[Answer, ...]
    is_set: bool = False
    # "and" or "or", where the items are conditions and that word changes their meaning.
    link: str | None = None


@dataclass(frozen=True)
class Matrix:
    rows: tuple[tuple[Answer, ...], ...]


@dataclass(frozen=True)
class Equation:
    left: Answer
    right: Answer

    @property
    def assignment(self) -> tuple[Answer, Answer] | None:
        """The name and the value, if this only names a value, as `x = 4` and `f(x) = 2x` do."""
        for name, value in ((self.left, self.right), (self.right, self.left)):
            if is_name(name) and not _mentions(value, name):
                return name, value
        return None


@dataclass(frozen=True)
class Inequality:
    """A chain that rises: each sign is `<` or `<=`, or the only one is `\\ne`."""

    sides: tuple[Scalar, ...]
    signs: tuple[str, ...]


@dataclass(frozen=True)
class Interval:
    low: Scalar
    high: Scalar
    includes_low: bool
    includes_high: bool


@dataclass(frozen=True)
class Region:
    """A union of intervals, and the variable said to lie in it."""

    intervals: tuple[Interval, ...]
    variable: str | None = None


Answer = (
    Scalar | Text | Clock | Ratio | Ordered | Unordered | Matrix | Equation | Inequality | Region
)


def is_name(answer: Answer) -> bool:
    """Whether this labels a value, as x, f(2), AB, Area and (x, y) do."""
    if isinstance(answer, Ordered):
        return all(map(is_name, answer.items))
    if not isinstance(answer, Scalar):
        return isinstance(answer, Text)
    kind, *parts = answer.value
    if kind == "product":
        return all(
            part[0] == "variable" and (part[1].isupper() or part[1] in ("angle", "triangle"))
            for part in parts
        )
    return kind in ("variable", "apply")


def letter_of(name: Answer) -> str:
    return name.value[1] if isinstance(name, Scalar) and name.value[0] == "variable" else ""


def are_roots(items: Iterable[Answer]) -> bool:
    """In `x_1 = 1, x_2 = 2` the subscripts only count the solutions."""
    stems = {letter_of(item.left).partition("_")[0] for item in items if isinstance(item, Equation)}
    return len(stems) == 1 and stems != {""}


def _mentions(value: Answer, name: Answer) -> bool:
    if not (isinstance(value, Scalar) and isinstance(name, Scalar)):
        return False
    return name.value in trees.walk(value.value)
