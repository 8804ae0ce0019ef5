"""From a string to the answers that it may mean. Each distinct string is read once."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from lm_eval_reasoning.scorers.math import trees, vocabulary
from lm_eval_reasoning.scorers.math.answers import Answer, Clock, Equation, Scalar, Text
from lm_eval_reasoning.scorers.math.interpretation import interpret
from lm_eval_reasoning.scorers.math.lexer import Dialect, tokenise
from lm_eval_reasoning.scorers.math.notation import TEXT_MARK, normalise, spelling
from lm_eval_reasoning.scorers.math.probing import OutOfWorkError
from lm_eval_reasoning.scorers.math.syntax import parse
from lm_eval_reasoning.scorers.math.trees import UnreadableError

MAX_LENGTH = 2000

_INTEGER = re.compile(r"-?[0-9]+")
_CLOCK = re.compile(r"(?i)(2[0-4]|[01]?\d)(?: ?: ?([0-5]\d))?(?: ?([ap])\.? ?m\.?| o'clock)?")
_RANGE = re.compile(r"([0-9]++(?:\.[0-9]++)?) ?- ?([0-9]++(?:\.[0-9]++)?)")
_ARTICLE = re.compile(rf"(?i)^{TEXT_MARK}?(?:an?|the) (?={TEXT_MARK}?([a-z]{{4,}}+)(?: |$))")
_PLAIN_TEXT = re.compile(r"(?=.*[^\W\d_]{2})(?:[^\W_]|[ ,.']|(?<=[^\W\d])-(?=[^\W\d]))+")
_ORDINAL_ENDING = re.compile(r"(?<=\d)(?:st|nd|rd|th)\b")
_LETTER = rf"{TEXT_MARK}?(?P<letter>[A-E])"
_CHOICE = re.compile(r"(?:[Oo]ption|[Cc]hoice) \(? ?([A-E]) ?\)?|([A-E])\)")
_LETTER_THEN_TEXT = re.compile(
    rf"(?:\( ?)?{_LETTER} ?(?:\):?(?: |(?=\d))|[.:] )(?![+*/^=]|- )(?P<text>.+)"
)
_TEXT_THEN_LETTER = re.compile(rf"(?P<text>.*[\d}}]) \( ?{_LETTER} ?\)")
_NOT_AN_OPTIONS_TEXT = re.compile(r"\b(?:[A-E]|is|not)\b")
# Names of a value that are no formula: P(X = 2), E[X], f^{-1}(3), |AB|, "Area of ABC".
_LABELLED = re.compile(
    rf"""(?P<label>
        (?:\\mathbb\{{[PE]\}}|[\\{TEXT_MARK}]?(?:P|Pr|E|Var|Cov|SD)|[fgh](?:\^\{{-1\}})?)
        \ ?(?:\((?:[^()]|\([^()]*+\))++\)|\[[^\[\]]++\])
      | \|\ ?[A-Z]{{2}}\ ?\|
      | \\(?:det|lim)(?![A-Za-z])[^=]++
      | {TEXT_MARK}?[A-Za-z]{{4,}}+\ {TEXT_MARK}?of\ [^=+*/^<>-]++
    )\ ?(?:=|\\approx)(?P<value>.+)""",
    re.VERBOSE,
)
_NUMERAL_WITHOUT_BASE = re.compile(r"(?=.*\d)(?=.*[A-F])[\dA-F]+")
_DRESSED_LETTER = re.compile(rf"\( ?{TEXT_MARK}?([A-Ea-e]) ?\)|{TEXT_MARK}([A-Ea-e])")

# Each less likely dialect, and a sign that it could change the meaning.
_SECOND_DIALECTS = [
    (Dialect(commas_group_digits=False), re.compile(r"^(?!.*,0\d).*\d,\d{3}")),
    (
        Dialect(letter_runs_are_words=False),
        re.compile(r"^[A-Za-z]{3,}$|^(?=.*[-+*/^=\\]).*(?<![\\A-Za-z\x02])[A-Za-z]{6}"),
    ),
    (Dialect(e_is_exponent=False), re.compile(r"(?<![\d.])\d++e[-+]\d(?![\d.])")),
    (Dialect(log_is_decimal=True), re.compile(r"\\log(?! ?_)")),
]
_PREDICTION_DIALECTS = [
    (Dialect(letters_are_units=True), re.compile(r"[\d}] (?:[A-Za-z]|mg)\b")),
    (Dialect(python_constants=True), re.compile(r"^[^\\]*(?:\b[IE]\b(?!\()|\dj\b)")),
]


@dataclass(frozen=True)
class Readings:
    spelling: str
    likeliest: Answer | None = None
    # `1,234` may be a list. Such a reading is only matched with the other side's likeliest.
    others: tuple[Answer, ...] = ()
    # In a prediction, `5 m` may be five metres and `I` may be SymPy's imaginary unit.
    as_prediction: tuple[Answer, ...] = ()

    @property
    def understood(self) -> bool:
        return self.likeliest is not None


@lru_cache(maxsize=16384)
def read(answer: str) -> Readings:
    if len(answer) > MAX_LENGTH:
        return Readings(answer.strip())
    if _INTEGER.fullmatch(answer):
        return Readings(answer, Scalar(trees.number(int(answer))))
    text = _without_article(normalise(answer))
    if len(text) > 2 * MAX_LENGTH:
        return Readings(spelling(text))
    likeliest, *others = _readings(text)
    as_prediction = [*_in_dialects(text, _PREDICTION_DIALECTS)]
    return Readings(
        spelling(text),
        likeliest,
        tuple(other for other in others if other and other != likeliest),
        tuple(other for other in as_prediction if other != likeliest),
    )


def _without_article(text: str) -> str:
    article = _ARTICLE.match(text)
    is_noun = article and article[1] not in {*vocabulary.FUNCTIONS, *vocabulary.VARIABLES}
    return text[article.end() :] if article and is_noun else text


def _readings(text: str) -> Iterator[Answer | None]:
    """The likeliest reading, or None, and then the others."""
    plain = text.replace(TEXT_MARK, "")
    clock = _CLOCK.fullmatch(plain)
    if clock and plain != clock[1]:
        hour, minute, half_of_day = clock.groups()
        yield Clock(int(hour), int(minute or 0), half_of_day and half_of_day.lower())
        if minute is None:
            yield Scalar(trees.number(int(hour)), "o'clock")
        elif not half_of_day and not minute.startswith("0"):
            yield _parsed(plain, Dialect())
        return
    if (span := _RANGE.fullmatch(plain)) and float(span[1]) < float(span[2]):
        yield Text(spelling(plain))  # 10-20 is not 20-30, although each comes to -10.
        return
    words = (
        Text(" ".join(_ORDINAL_ENDING.sub("", plain.casefold()).split()))
        if _PLAIN_TEXT.fullmatch(plain)
        else None
    )
    labelled = _labelled(text)
    yield _parsed(text, Dialect()) or labelled or words
    yield labelled
    yield from _in_dialects(text, _SECOND_DIALECTS)
    if _NUMERAL_WITHOUT_BASE.fullmatch(plain):
        yield Scalar(("variable", plain))
    if letter := _DRESSED_LETTER.fullmatch(text):
        yield _parsed((letter[1] or letter[2]).swapcase(), Dialect())
    yield from _as_option(text)


def _labelled(text: str) -> Equation | None:
    found = _LABELLED.fullmatch(text)
    value = _parsed(found["value"].strip(), Dialect()) if found else None
    return Equation(Text(spelling(found["label"])), value) if found and value else None


def _as_option(text: str) -> Iterator[Answer | None]:
    """`(B) 12` is the option B, and it is 12."""
    if choice := _CHOICE.fullmatch(text.replace(TEXT_MARK, "")):
        yield Scalar(("variable", choice[1] or choice[2]))
    option = _LETTER_THEN_TEXT.fullmatch(text) or _TEXT_THEN_LETTER.fullmatch(text)
    if option and not _NOT_AN_OPTIONS_TEXT.search(option["text"]):
        yield Scalar(("variable", option["letter"]))
        yield _parsed(option["text"], Dialect())


def _in_dialects(text: str, dialects: list[tuple[Dialect, re.Pattern[str]]]) -> Iterator[Answer]:
    for dialect, sign in dialects:
        if sign.search(text) and (answer := _parsed(text, dialect)):
            yield answer


def _parsed(text: str, dialect: Dialect) -> Answer | None:
    try:
        return interpret(parse(tokenise(text, dialect)))
    except UnreadableError, OutOfWorkError:
        return None
