"""Find the answer in a completion, or the gold in a solution. None means there is none.

Every pattern here matches in time linear in the text.
"""

import re
from collections.abc import Iterator

from lm_eval_reasoning.scorers.math.boxes import BOX, boxed_answer, last_box
from lm_eval_reasoning.scorers.math.stated_numbers import leading_number, only_number
from lm_eval_reasoning.scorers.thinking import after_thinking

# The end of a few-shot solution, or the start of a problem that the model made up.
_RUN_ON = re.compile(r"I hope it is correct|\n[ \t]{0,8}(?:Problem|Question|Q):")
# Chat models also restate the question under such a heading, so it ends only an answered text.
_HEADING = re.compile(
    r"\n[#* \t]{0,8}(?:(?:New|Next|Another) )?(?:Problem|Question|Exercise)"
    r"(?: \d{1,4})?[*]{0,2}[:\n]"
)
_END_OF_TURN = re.compile(r"<\|\w{1,20}\|>|</s>|<end_of_turn>")

# Each sentence ends where its answer begins.
_FEW_SHOT_SENTENCE = re.compile(r"(?i)final answer:[* ]{0,4}the final answer is\b")
_GSM8K_SENTENCE = re.compile(r"The answer is\b")
_LOOSE_SENTENCE = re.compile(
    r"(?i)(?<!if )(?<!whether )\bthe (?:final |correct |right )?(?:answer|choice|option) is\b"
    r"|(?:\bfinal |(?m:^)[#* ]{0,8})answer(?=[*]{0,2}:(?![* ]{0,4}the ))"
    r"|(?m:^)[#* ]{1,8}final answer[*]{0,2}\s*\n(?![* ]{0,4}the )"
)
_REST_OF_LINE = re.compile(r"(?:[*]{0,2}:[*]{0,2}\s*+|[* \t]*+)([^\n]*+)")
_TAGGED = re.compile(r'<answer>([^<]*+)</answer>|"answer": ?(?:"((?:[^"\\\n]|\\.)*+)"|(-?[\d.]++))')
_GSM8K_MARK = re.compile(r"(?m)^#### (-?\$?\d[\d,.]*+)[ \t]*+$")
_DISPLAY_OVER_LINES = re.compile(r"(\$\$|\\\[)[ \t]*+\n([^\n]*+)\n[ \t]*+(\$\$|\\\])")
_LIST_ITEM = re.compile(r"\n\d{1,2}[.)] \S")
_PROSE = re.compile(r"[A-Za-z']{2,}+ [A-Za-z]{2}")
_END_OF_ANSWER = re.compile(
    r"(?<![ap]\.m)(?<!\.)\.(?= [A-Z])|(?<=\.\.\.)(?= [A-Z])|,? (?:because|since) |, (?:which|not) "
)

_LETTER_WRAPPERS = re.compile(r"\\(?:text|textbf|mathrm|mathbf|boxed)\b|\\[()\[\]]|[${}*]")
_LETTER = re.compile(
    r"(?:(?i:option|choice) )?(?:[(\[]([A-Za-z])[)\]](?![(^])|([A-Z])(?=[.):,]|$| [-–—(] ?\w| \d))"
    r"|(?![^()]{0,40}\b(?:not|but|except)(?: option| choice)? \()[^()]{1,40} \(([A-Z])\)$"
)
_SECOND_LETTER = re.compile(
    r"(?:[).](?=,? (?:and|or) ))?(?:[ ,/&]|and|or)+\(?[A-Z](?:[).,]|$)|.{1,40} or \([A-Z]\)"
)
_OPTION_IS_CORRECT = re.compile(r"\b(?i:option|choice) [*(]{0,3}([A-Z])[*)]{0,3} is correct")


def math_gold(solution: str) -> str | None:
    """The content of the last `\\boxed` of a MATH solution."""
    return last_box(solution)


def gsm8k_gold(solution: str) -> str | None:
    """The number after `####` in a GSM8K solution, without its commas."""
    mark = _GSM8K_MARK.search(solution)
    return leading_number(mark[1]) if mark else None


def math_answer(completion: str) -> str | None:
    """The answer to a MATH or OCW problem: the few-shot sentence, or else the last box."""
    return next(_candidates(_own_solution(completion), _FEW_SHOT_SENTENCE), None)


def gsm8k_answer(completion: str) -> str | None:
    """The number after "The answer is", or else in the last box or after `####`."""
    solution = _own_solution(completion)
    candidates = [c for c in _candidates(solution, _GSM8K_SENTENCE) if any(map(str.isdigit, c))]
    for candidate in candidates:
        if not _PROSE.match(candidate):
            result = candidate.rpartition("=")[2]
            return leading_number(candidate) or leading_number(result) or candidate
    return gsm8k_gold(solution) or next(filter(None, map(only_number, candidates)), None)


def choice_answer(completion: str, letters: str = "ABCD") -> str | None:
    """The one option that a completion settles on, as a bare capital letter."""
    solution = _own_solution(completion)
    for candidate in _candidates(solution, _FEW_SHOT_SENTENCE):
        text = _LETTER_WRAPPERS.sub("", candidate).strip()
        if found := _LETTER.match(text):
            letter = (found[1] or found[2] or found[3]).upper()
            hedged = _SECOND_LETTER.match(text, found.end())
            return letter if letter in letters and not hedged else None
    endorsed = set(_OPTION_IS_CORRECT.findall(solution))
    return endorsed.pop() if len(endorsed) == 1 and endorsed <= set(letters) else None


def _own_solution(completion: str) -> str:
    turn = _END_OF_TURN.split(after_thinking(completion), maxsplit=1)[0]
    solution = _DISPLAY_OVER_LINES.sub(r"\1\2\3", _RUN_ON.split(turn, maxsplit=1)[0])
    if not _HEADING.search(solution):
        return solution
    answered = [found.end() for mark in (BOX, _LOOSE_SENTENCE) if (found := mark.search(solution))]
    heading = _HEADING.search(solution, min(answered)) if answered else None
    return solution[: heading.start()] if heading else solution


def _candidates(solution: str, sentence: re.Pattern[str]) -> Iterator[str]:
    """What may be the answer, most trusted first."""
    if (first := sentence.search(solution)) and (stated := _stated_answer(first)):
        yield stated
    if boxed := boxed_answer(solution):
        yield boxed
    if (tagged := _TAGGED.findall(solution)) and (text := "".join(tagged[-1]).strip()):
        # JSON doubles LaTeX's backslashes.
        yield text.replace("\\\\", "\\") if tagged[-1][1] else text
    if (loose := [*_LOOSE_SENTENCE.finditer(solution)]) and (stated := _stated_answer(loose[-1])):
        yield stated


def _stated_answer(sentence: re.Match[str]) -> str | None:
    line = _REST_OF_LINE.match(sentence.string, sentence.end())
    assert line
    if BOX.search(line[1]):
        return boxed_answer(line[1])
    if _LIST_ITEM.match(sentence.string, line.start(1) - 1):
        return None  # numbered steps follow, and the first one's number is no answer
    answer = _END_OF_ANSWER.split(line[1], maxsplit=1)[0].strip("* \t\r")
    if not answer.endswith(("..", r"\right.")):
        answer = answer.removesuffix(".").strip("* ")
    if answer.count("$") - answer.count(r"\$") == 2 and answer[0] == answer[-1] == "$":
        answer = answer[1:-1].strip()
    return answer if answer.strip("$\\[(:") else None
