"""Reading the log-probabilities of back ends that give only each step's likeliest tokens."""

from collections.abc import Iterable
from typing import Any

from lm_eval_reasoning.engines.types import Detail, Sample

# What OpenAI sends in place of a log-probability that it did not work out.
_UNKNOWN = -9999.0


def likeliest(tokens: Iterable[tuple[str, float | None]], count: int) -> list[tuple[str, float]]:
    """The top of one step. A back end may add the chosen token, whatever its rank."""
    known = [(token, value) for token, value in tokens if value is not None and value > _UNKNOWN]
    return sorted(known, key=lambda pair: -pair[1])[:count]


def add_logprobs(sample: Sample, reply: dict[str, Any], details: Detail, count: int) -> None:
    """From a choice's `logprobs`, in the chat or the text layout. What it lacks stays None."""
    if content := reply.get("content"):
        chosen = [step.get("logprob") for step in content]
        steps = [
            [(top["token"], top["logprob"]) for top in step.get("top_logprobs") or ()]
            for step in content
        ]
    else:
        chosen = reply.get("token_logprobs") or []
        steps = [list((step or {}).items()) for step in reply.get("top_logprobs") or ()]
    if chosen and all(value is not None and value > _UNKNOWN for value in chosen):
        sample.token_logprobs = chosen
    tops = [likeliest(step, count) for step in steps]
    if Detail.TOP_LOGPROBS in details and tops and all(tops):
        sample.top_logprobs = tops
