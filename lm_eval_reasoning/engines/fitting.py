"""Fitting evidence into a model's window."""

from bisect import bisect_left
from collections.abc import Callable, Sequence

from lm_eval_reasoning.contracts.evidence import Evidence, Passage, Prompt


def fit(
    evidence: Evidence, template: Prompt, offered: Sequence[Passage], fits: Callable[[Prompt], bool]
) -> list[Passage] | None:
    """What the template has room for. None if it does not fit even with no evidence."""
    passages = shorten(offered, lambda some: fits(evidence.fill(template, some)))
    return passages if passages or fits(evidence.fill(template, [])) else None


def shorten(passages: Sequence[Passage], fits: Callable[[list[Passage]], bool]) -> list[Passage]:
    """The leading passages that fit. If not even the first does, its leading part."""
    if fits(list(passages)):
        return list(passages)
    count = bisect_left(range(1, len(passages)), True, key=lambda n: not fits([*passages[:n]]))
    if count or not passages:
        return list(passages[:count])
    first = passages[0]

    def cut(length: int) -> list[Passage]:
        return [first._replace(text=first.text[:length])]

    length = bisect_left(range(1, len(first.text)), True, key=lambda n: not fits(cut(n)))
    return cut(length) if length else []
