"""The `\\boxed{}` answers in a text, found in time linear in its length."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from lm_eval_reasoning.scorers.math import equivalent

BOX = re.compile(r"\\(?:boxed|fbox)(?![A-Za-z])\s*+")
_BRACE = re.compile(r"\\.|[{}]", re.DOTALL)
_UNBRACED = re.compile(r"[^\s$]++")
_LAYOUT = r"(?:[\s$]|\\[()\[\] ,]|\\q?quad|\\text\{|\})*+"
_BETWEEN_LISTED_BOXES = re.compile(
    r"(?:[ $]|\\[() ,]|\\q?quad)++"
    rf"|(?:{_LAYOUT}(?:,|and|or))++{_LAYOUT}(?:[a-z](?:_\d)? ?= ?{_LAYOUT})?"
)
# What a model boxes when it repeats its instructions.
_PLACEHOLDERS = ("", "answer", "your answer", "...")


class _Box(NamedTuple):
    start: int
    end: int
    content: str


def last_box(text: str) -> str | None:
    boxes = list(_boxes(text))
    return (boxes[-1].content or None) if boxes else None


def boxed_answer(text: str) -> str | None:
    """The last box, with those listed right before it: "[1] or [2]" is not the answer 2."""
    listed: list[_Box] = []
    for box in (box for box in _boxes(text) if box.content.lower() not in _PLACEHOLDERS):
        if listed and not _BETWEEN_LISTED_BOXES.fullmatch(text, listed[-1].end, box.start):
            listed.clear()
        listed.append(box)
    contents = list(dict.fromkeys(box.content for box in listed))
    is_restated = len(contents) == 2 and equivalent(*contents)
    return contents[1] if is_restated else ", ".join(contents) or None


def _boxes(text: str) -> Iterator[_Box]:
    position = 0
    while box := BOX.search(text, position):
        position = box.end()
        if text.startswith("{", position):
            closing = _closing_brace(text, position)
            if closing is None:
                return
            yield _Box(box.start(), closing + 1, text[position + 1 : closing].strip())
            position = closing + 1
        elif bare := _UNBRACED.match(text, position):
            yield _Box(box.start(), bare.end(), bare[0].rstrip(".,"))
            position = bare.end()


def _closing_brace(text: str, opening: int) -> int | None:
    depth = 0
    for brace in _BRACE.finditer(text, opening):
        depth += {"{": 1, "}": -1}.get(brace[0], 0)
        if depth == 0:
            return brace.start()
    return None
