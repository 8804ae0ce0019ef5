"""Find the answer in a completion, or the gold in a solution. None means there is none.

Every pattern here matches in time linear in the text.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from lm_eval_reasoning.scorers.math import equivalent

# The end of a few-shot solution, or the start of a problem that the model made up.
_RUN_ON = re.compile(r"I hope it is correct|\n[ \t]{0,8}(?:Problem|Question|Q):")
# Chat models also restate the question under such a heading, so it ends only an answered text.
_HEADING = re.compile(
    r"\n[#* \t]{0,8}(?:(?:New|Next|Another) )?(?:Problem|Question|Exercise)"
    r"(?: \d{1,4})?[*]{0,2}[:\n]"
)
_BOX = re.compile(r"\\(?:boxed|fbox)(?![A-Za-z])\s*+")
_BRACE = re.compile(r"\\.|[{}]", re.DOTALL)
_UNBRACED = re.compile(r"[^\s$]++")
_BETWEEN_LISTED_BOXES = re.compile(r"(?:[ $,]|\\[() ,]|\\q?quad|\\text\{|\}|and|or)+")

_REST_OF_LINE = r"\b(?:[*]{0,2}:[*]{0,2}\s*+|[* \t]*+)([^\n]*+)"
_FEW_SHOT_SENTENCE = re.compile(r"(?i)final answer:[* ]{0,4}the final answer is" + _REST_OF_LINE)
_GSM8K_SENTENCE = re.compile("The answer is" + _REST_OF_LINE)
_LOOSE_SENTENCE = re.compile(
    r"(?i)(?:\bthe (?:final |correct )?(?:answer|choice|option) is"
    r"|(?:\bfinal |(?m:^)[#* ]{0,8})answer(?=[*]{0,2}:(?![* ]{0,4}the )))" + _REST_OF_LINE
)
_GSM8K_MARK = re.compile(r"(?m)^#### (-?\$?\d[\d,.]*+)[ \t]*+$")
_DISPLAY_OVER_LINES = re.compile(r"(\$\$|\\\[)[ \t]*+\n([^\n]*+)\n[ \t]*+(\$\$|\\\])")
_LIST_ITEM = re.compile(r"\n\d{1,2}[.)] \S")
_PROSE = re.compile(r"[A-Za-z']{2,}+ [A-Za-z]{2}")
_FULL_STOP = re.compile(r"(?<![ap]\.m)\.(?= [A-Z])")

_LEADING_NUMBER = re.compile(r"(-?)[\\$€£(* ]*+(-?(?:\d{1,3}(?:,\d{3})+|\d*+)(?:\.\d++)?)")
_NUMBER_GOES_ON = re.compile(
    r"[\s$*]*+(?:[-+/^=:×÷\d!]|\\(?![)\]%$]|text)|[,.]\d|x\b|e-?\d"
    r"|,? ?(?:or|to|and) [\\$]*+\d|(?:hundred|thousand|[mb]illion|dozen|and a half)\b)"
)
_LETTER_WRAPPERS = re.compile(r"\\(?:text|textbf|mathrm|mathbf|boxed)\b|\\[()\[\]]|[${}*]")
_LETTER = re.compile(
    r"(?:(?i:option|choice) )?(?:\(([A-Za-z])\)|([A-Z])(?=[.):,]|$| because| since))"
)
_SECOND_LETTER = re.compile(r"(?:[ ,/&]|and|or)+\(?[A-Z](?:[).,]|$)")


class _Box(NamedTuple):
    start: int
    end: int
    content: str


def math_gold(solution: str) -> str | None:
    """The content of the last `\\boxed` of a MATH solution."""
    boxes = list(_boxes(solution))
    return (boxes[-1].content or None) if boxes else None


def gsm8k_gold(solution: str) -> str | None:
    """The number after `####` in a GSM8K solution, without its commas."""
    mark = _GSM8K_MARK.search(solution)
    return _leading_number(mark[1]) if mark else None


def math_answer(completion: str) -> str | None:
    """The answer to a MATH or OCW problem: the few-shot sentence, or else the last box."""
    return next(_candidates(_own_solution(completion), _FEW_SHOT_SENTENCE), None)


def gsm8k_answer(completion: str) -> str | None:
    """The number after "The answer is", or else in the last box or after `####`."""
    solution = _own_solution(completion)
    candidates = [c for c in _candidates(solution, _GSM8K_SENTENCE) if any(map(str.isdigit, c))]
    for candidate in candidates:
        if not _PROSE.match(candidate):
            return _leading_number(candidate) or candidate
    return gsm8k_gold(solution) or next(filter(None, map(_only_number, candidates)), None)


def choice_answer(completion: str, letters: str = "ABCD") -> str | None:
    """The one option that a completion settles on, as a bare capital letter."""
    for candidate in _candidates(_own_solution(completion), _FEW_SHOT_SENTENCE):
        text = _LETTER_WRAPPERS.sub("", candidate).strip()
        if found := _LETTER.match(text):
            letter = (found[1] or found[2]).upper()
            hedged = _SECOND_LETTER.match(text, found.end())
            return letter if letter in letters and not hedged else None
    return None


def _own_solution(completion: str) -> str:
    solution = _DISPLAY_OVER_LINES.sub(r"\1\2\3", _RUN_ON.split(completion, maxsplit=1)[0])
    answered = [found.end() for mark in (_BOX, _LOOSE_SENTENCE) if (found := mark.search(solution))]
    heading = _HEADING.search(solution, min(answered)) if answered else None
    return solution[: heading.start()] if heading else solution


def _candidates(solution: str, sentence: re.Pattern[str]) -> Iterator[str]:
    """What may be the answer, most trusted first."""
    if (first := sentence.search(solution)) and (stated := _stated_answer(first)):
        yield stated
    if boxed := _boxed_answer(solution):
        yield boxed
    if (loose := [*_LOOSE_SENTENCE.finditer(solution)]) and (stated := _stated_answer(loose[-1])):
        yield stated


def _stated_answer(sentence: re.Match[str]) -> str | None:
    rest_of_line = sentence[1]
    if _BOX.search(rest_of_line):
        return _boxed_answer(rest_of_line)
    if _LIST_ITEM.match(sentence.string, sentence.start(1) - 1):
        return None  # numbered steps follow, and the first one's number is no answer
    answer = _FULL_STOP.split(rest_of_line, maxsplit=1)[0].strip("* \t\r")
    if not answer.endswith(("..", r"\right.")):
        answer = answer.removesuffix(".").strip("* ")
    if answer.count("$") - answer.count(r"\$") == 2 and answer[0] == answer[-1] == "$":
        answer = answer[1:-1].strip()
    return answer if answer.strip("$\\[(:") else None


def _boxed_answer(text: str) -> str | None:
    """The last box, with those listed right before it: "[1] or [2]" is not the answer 2."""
    listed: list[_Box] = []
    for box in (box for box in _boxes(text) if box.content):
        if listed and not _BETWEEN_LISTED_BOXES.fullmatch(text, listed[-1].end, box.start):
            listed.clear()
        listed.append(box)
    contents = list(dict.fromkeys(box.content for box in listed))
    is_restated = len(contents) == 2 and equivalent(*contents)
    return contents[1] if is_restated else ", ".join(contents) or None


def _boxes(text: str) -> Iterator[_Box]:
    position = 0
    while box := _BOX.search(text, position):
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


def _leading_number(text: str) -> str | None:
    """The number that opens "$1,200 a month", but not the one that opens "3/4" or "5 or 6"."""
    found = _LEADING_NUMBER.match(text)
    if not found or not found[2].strip("-") or _NUMBER_GOES_ON.match(text, found.end()):
        return None
    return found[1] + found[2].replace(",", "")


def _only_number(prose: str) -> str | None:
    """The 18 of "She makes $18 a day". A sentence with several numbers states no one answer."""
    numbers = [*re.finditer(r"-?\$?\.?\d[\d,.]*+", prose)]
    return _leading_number(prose[numbers[0].start() :]) if len(numbers) == 1 else None
