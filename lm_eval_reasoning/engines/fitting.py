"""Fitting evidence into a model's window."""

from bisect import bisect_left
from collections.abc import Callable, Sequence

from lm_eval_reasoning.contracts.evidence import Passage


def shorten(passages: Sequence[Passage], fits: Callable[[list[Passage]], bool]) -> list[Passage]:
    """The leading passages that fit. If not even the first does, its leading part."""
    if fits(list(passages)):
        return list(passages)
    count = bisect_left(range(1, len(passages)), True, key=lambda n: not fits([*passages[:n]]))
    if count or not passages:
        return list(passages[:count])
    text, score = passages[0]
    length = bisect_left(range(1, len(text)), True, key=lambda n: not fits([Passage(text[:n])]))
    return [Passage(text[:length], score)] if length else []
