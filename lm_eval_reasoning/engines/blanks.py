"""Requests that ask what fills a blank, and so get several guesses."""

from collections.abc import Sequence

from lm_eval.api.instance import Instance

from lm_eval_reasoning.contracts.request import GUESSES, Request
from lm_eval_reasoning.engines.base import Engine
from lm_eval_reasoning.engines.types import Draw


def fill_blanks(
    engine: Engine, requests: Sequence[Instance], draws: Sequence[Draw], progress: bool
) -> dict[Draw, str]:
    """Log the guesses for each blank, where the engine can make them. Returns the best ones."""
    blanks = [
        (request, draw)
        for request, draw in zip(requests, draws, strict=True)
        if isinstance(request, Request) and request.evidence
        if request.evidence.kind == "predict"
        if draw.job.settings.greedy and not draw.job.settings.extra
    ]
    jobs = [draw.job for _, draw in blanks]
    if not (jobs and (guesses := engine.guesses(jobs, GUESSES, progress))):
        return {}
    for request, draw in blanks:
        request.trace["guesses"] = guesses[draw.job]
    return {draw: guesses[draw.job][0] for _, draw in blanks}
