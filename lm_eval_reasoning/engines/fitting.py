"""Fitting evidence into a model's window. The question is never cut."""

from bisect import bisect_left
from collections.abc import Callable, Sequence

from lm_eval_reasoning.contracts.evidence import Evidence, Passage, Prompt
from lm_eval_reasoning.contracts.request import Request
from lm_eval_reasoning.errors import UserError

Fits = Callable[[list[Passage]], bool]


def shorten(passages: Sequence[Passage], fits: Fits) -> list[Passage] | None:
    """The leading passages that fit, or else the leading part of the first.

    None if there is no room even with no passage.
    """
    if fits(list(passages)):
        return list(passages)
    if not (passages and fits([])):
        return None
    if count := bisect_left(range(1, len(passages)), True, key=lambda n: not fits([*passages[:n]])):
        return list(passages[:count])
    first = passages[0]

    def cut(length: int) -> list[Passage]:
        return [first._replace(text=first.text[:length])]

    length = bisect_left(range(1, len(first.text)), True, key=lambda n: not fits(cut(n)))
    return cut(length) if length else []


def fit(
    evidence: Evidence, template: Prompt, offered: Sequence[Passage], fits: Callable[[Prompt], bool]
) -> list[Passage] | None:
    """`shorten`, for passages that go in a template."""
    return shorten(offered, lambda some: fits(evidence.fill(template, some)))


def fitted(request: Request, passages: Sequence[Passage], fits: Fits) -> list[Passage]:
    """`shorten`, for a request that is refused if nothing fits."""
    if (kept := shorten(passages, fits)) is None:
        raise UserError(
            f"{request.task_name}: the prompt of document {request.doc_id} does not fit the "
            "model's window, even with no evidence. Raise max_length, or use fewer shots or a "
            "lower max_gen_toks."
        )
    return kept


def fitted_each(request: Request, texts: Sequence[str], fits: Callable[[str], bool]) -> list[str]:
    """Each text, cut so that `fits(text)` holds, for a model that reads them one at a time."""

    def cut(text: str) -> str:
        kept = fitted(request, [Passage(text)], lambda some: fits(some[0].text if some else ""))
        return kept[0].text if kept else ""

    return list(map(cut, texts))
