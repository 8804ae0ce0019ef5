"""What the formulas in a question say about an answer to it."""

import re
from collections.abc import Iterator
from functools import lru_cache

from lm_eval_reasoning.scorers.math.answers import Answer
from lm_eval_reasoning.scorers.math.reading import read

_FORMULA = re.compile(
    r"\\\$|\$\$?((?:\\.|[^$\\])++)\$\$?|\\[\[(]((?:[^\\]|\\[^\[\]()])++)\\[\])]", re.DOTALL
)


def formulas(question: str) -> Iterator[Answer]:
    return filter(None, (read(text).likeliest for text in _typeset(question)))


def wordings(answer: str, question: str) -> list[str]:
    """The answer, and its value alone if it names what is asked: `a + b = 7` for "Find a + b"."""
    label, _, value = answer.partition("=")
    if value and any(
        read(label).spelling == read(last).spelling for last in _typeset(question)[-1:]
    ):
        return [answer, value]
    return [answer]


@lru_cache(maxsize=64)
def _typeset(question: str) -> list[str]:
    return [found[found.lastindex] for found in _FORMULA.finditer(question) if found.lastindex]
