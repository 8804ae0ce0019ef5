"""The one number that a phrase states, if it states one."""

import re

from lm_eval_reasoning.scorers.math.notation import TEXT_MARK, normalise
from lm_eval_reasoning.scorers.math.vocabulary import RESCALING_WORD

_LONGEST_PHRASE = 300
_LEADING_NUMBER = re.compile(r"(-?)[\\$€£(* ]*+(-?(?:\d{1,3}(?:,\d{3})+|\d*+)(?:\.\d++)?)")
_NUMBER_GOES_ON = re.compile(
    r"(?i)(?:k|(?-i:[MB]))\b"
    r"|[ *]*+(?:[-/:] ?(?:[\d(\\]|[a-z]\b(?! [a-z]))|[+^_\d{]|\\(?!\$)|[,.]\d|x\b|e-?\d|\.\.\."
    r"|(?:[a-z%]++ ?)?,? ?\(?\b(?:or|to|and) [\\$]*+\d"
    r"|(?:[a-z%]++ ?)?, [-\\$]*+[\d.]++ ?[a-z%]*+(?:,|$)"
    r"|(?:plus|minus|times|(?:divided|multiplied) by) [-\\$(]*+\d"
    rf"|(?:{RESCALING_WORD}|squared|cubed|pi|sqrt|and a half|or (?:more|less|fewer))\b)"
)
_NUMBER = re.compile(r"-?\$?\.?\d[\d,.]*+")
_QUALIFIED = re.compile(r"(?i)\b(?:not|than|least|most|over|under|minus|negative)\b|n't")


def leading_number(phrase: str) -> str | None:
    """The number that opens "$1,200 a month", but not the one that opens "3/4" or "5 or 6"."""
    text = normalise(phrase[:_LONGEST_PHRASE]).replace(TEXT_MARK, "")
    found = _LEADING_NUMBER.match(text)
    if not found or not found[2].strip("-") or _NUMBER_GOES_ON.match(text, found.end()):
        return None
    number = found[1] + found[2].replace(",", "")
    # Without its sign, 0.5% would pass for the share 0.5.
    keeps_sign = text.startswith(("%", " %"), found.end()) and re.match(r"-?0?\.", number)
    return f"{number}%" if keeps_sign else number


def only_number(prose: str) -> str | None:
    """The 18 of "She makes $18 a day". A sentence with several numbers states no one answer."""
    numbers = list(_NUMBER.finditer(prose))
    if len(numbers) != 1 or _QUALIFIED.search(prose, 0, numbers[0].start()):
        return None
    return leading_number(prose[numbers[0].start() :])
