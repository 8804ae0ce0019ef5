"""Reading the log-probabilities of back ends that give only each step's likeliest tokens."""

from collections.abc import Iterable
from typing import Any

from lm_eval_reasoning.engines.types import Detail, Sample, Score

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


def echoed_score(reply: dict[str, Any], sent: int, count: int) -> Score | None:
    """Of the last `count` of the `sent` tokens. None if the reply does not echo them.

    They are counted from the end, since a server may put a start token before a text.
    """
    chosen, tops = reply.get("token_logprobs") or [], reply.get("top_logprobs") or []
    # One generated token follows, unless it was the end of the text.
    end = len(chosen) - (len(chosen) > sent)
    own = chosen[end - count : end]
    if len(chosen) < sent or None in own:
        return None
    best = [max(top.values()) if top else None for top in tops[end - count : end]]
    return Score(float(sum(own)), own == best)
