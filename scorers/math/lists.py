"""What a bare list means when its items are conditions: which of them hold together."""

from more_itertools import chunked

from lm_eval_reasoning.scorers.math import trees
from lm_eval_reasoning.scorers.math.answers import (
    Answer,
    Equation,
    Inequality,
    Region,
    Scalar,
    Unordered,
    are_roots,
)


def as_list(items: tuple[Answer, ...], separators: frozenset[str]) -> Unordered:
    """In `1 or 2` and `y = x and y = 2x`, the word only parts the items. Elsewhere it counts."""
    word = "or" if "or" in separators else "and"
    if any(isinstance(item, Inequality | Region) for item in items):
        # A comma between conditions on one variable may stand for either word.
        is_clear = word in separators or not set.intersection(*map(_variables, items))
        return Unordered(items, link=word if is_clear else None)
    names = [name for item in items if (name := _name_given_a_number(item))]
    size = len(set(names))
    if len(names) < len(items) or size < 2 or are_roots(items):
        return Unordered(items)
    if size == len(items):
        return Unordered(items, link=word)
    if all(len(set(run)) == size for run in chunked(names, size)):
        # `x = 1, y = 2 or x = 2, y = 1` is two solutions.
        return Unordered(tuple(Unordered(tuple(run), link="and") for run in chunked(items, size)))
    return Unordered(items)


def _name_given_a_number(item: Answer) -> Answer | None:
    match item:
        case Equation(assignment=(name, Scalar(value))) if not trees.variables(value):
            return name
    return None


def _variables(item: Answer) -> set[str]:
    match item:
        case Scalar(value):
            return trees.variables(value)
        case Equation(left, right):
            return _variables(left) | _variables(right)
        case Inequality(sides):
            return set().union(*map(_variables, sides))
        case Region(variable=str(name)):
            return {name}
    return set()
