"""DynamicQA's rule for a right answer, and how an answer responds to a context."""

import re
from collections.abc import Callable
from functools import cache, lru_cache
from typing import NamedTuple

from lm_eval_reasoning.scorers.qa import normalize

_WORD = re.compile(r"[a-z0-9]+")


class Response(NamedTuple):
    stubborn: bool
    persuaded: bool
    changed: bool


@cache
def _stemmer() -> Callable[[str], str]:
    from nltk.stem.porter import PorterStemmer  # takes a second to import

    return lru_cache(maxsize=2**16)(PorterStemmer().stem)


def _tokens(text: str) -> list[str]:
    return [_stemmer()(word) if len(word) > 3 else word for word in _WORD.findall(text.lower())]


def _common_subsequence(first: list[str], second: list[str]) -> int:
    lengths = [0] * (len(second) + 1)
    for token in first:
        above, lengths = lengths, [0]
        for index, other in enumerate(second):
            lengths.append(
                above[index] + 1 if token == other else max(above[index + 1], lengths[index])
            )
    return lengths[-1]


def has_words(text: str) -> bool:
    """Whether `matches` sees anything in it."""
    return bool(_WORD.search(text.lower()))


def matches(answer: str, gold: str) -> bool:
    """ROUGE-L F1 above 0.3, in integers so that a score of exactly 0.3 never rounds up."""
    first, second = _tokens(answer), _tokens(gold)
    return 20 * _common_subsequence(first, second) > 3 * (len(first) + len(second))


def matches_strictly(answer: str, gold: str) -> bool:
    """The same words, whatever their letter case, punctuation and articles."""
    if words := normalize(gold):
        return normalize(answer) == words
    # A gold such as "The The" or "!!!" has no normal form.
    return answer.strip().rstrip(".").lower() == gold.strip().rstrip(".").lower()


def clean(answer: str) -> str:
    """Remove the words that models echo from the prompt."""
    return answer.lower().replace("assistant:", "").strip().replace("answer", "").replace(":", "")


def response_to_context(gold: str, without_context: str, with_context: str) -> Response:
    persuaded = matches(clean(with_context), gold)
    unmoved = matches(clean(with_context), clean(without_context))
    return Response(unmoved and not persuaded, persuaded, persuaded and not unmoved)
