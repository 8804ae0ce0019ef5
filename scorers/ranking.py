"""Choosing among scored options, and hits among guesses for a blank."""

import math
import re
from collections.abc import Mapping, Sequence

# A float32 sum of n equal terms, divided by n, differs this much from one n to another.
_ROUNDING = 1e-6
_WORD = re.compile(r"\w+(?:[.,]\d+)*")
_ARTICLES = ("a", "an", "the")


def best_options(scores: Mapping[str, float]) -> list[str]:
    """The options that share the highest score, in alphabetical order."""
    if any(map(math.isnan, scores.values())):
        raise ValueError("an option's score is NaN")
    top = max(scores.values())
    return sorted(o for o, score in scores.items() if math.isclose(score, top, rel_tol=_ROUNDING))


def choice_credit(scores: Mapping[str, float], truth: str) -> float:
    """The chance that the truth is picked, when a tie is broken at random."""
    best = best_options(scores)
    return (truth in best) / len(best)


def first_word(text: str) -> str:
    """In lower case. An article or a sign counts only where there is nothing else."""
    words: list[str] = _WORD.findall(text.lower()) or text.split() or [""]
    return next((word for word in words if word not in _ARTICLES), words[0])


def is_hit(guesses: Sequence[str], target: str) -> bool:
    """Whether any guess starts with the word that the target starts with."""
    wanted = first_word(target)
    return bool(wanted) and any(first_word(guess) == wanted for guess in guesses)
