"""What is asked of an engine, and what it returns."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from enum import Flag, auto
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from lm_eval.models.utils import normalize_gen_kwargs
from numpy.typing import NDArray

from lm_eval_reasoning.contracts.evidence import Prompt, prompt_text
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.files import digest

# The most that OpenAI's protocol, and vLLM by default, give of one step.
MAX_TOP_LOGPROBS = 20
_NAMES_OF_THE_LIMIT = {"max_completion_tokens", "max_gen_toks", "max_new_tokens", "max_tokens"}
# Votes and debates share Llemma's settings, so that they start from the same samples.
LLEMMA_TEMPERATURE = 0.6
LLEMMA_TOP_P = 0.95


class Detail(Flag):
    """What a sample can carry besides its text. All come from the raw logits."""

    NONE = 0
    TOKEN_LOGPROBS = auto()
    DISTRIBUTION = auto()
    TOP_LOGPROBS = auto()


def overlaid(gen_kwargs: Mapping[str, Any], choice: Mapping[str, Any]) -> dict[str, Any]:
    """The choice wins, also over the keys that the harness would rank above it."""
    outranking = {"do_sample"} if "temperature" in choice else set()
    if choice.keys() & _NAMES_OF_THE_LIMIT:
        outranking |= _NAMES_OF_THE_LIMIT
    return {**{k: v for k, v in gen_kwargs.items() if k not in outranking}, **choice}


@dataclass(frozen=True)
class Settings:
    """Every setting of a generation. The defaults change nothing in the model's distribution."""

    max_gen_toks: int
    until: tuple[str, ...] = ()
    temperature: float = 0.0
    top_p: float = 1.0
    top_k: int = 0
    min_p: float = 0.0
    repetition_penalty: float = 1.0
    # None stands for the run's seed.
    seed: int | None = None
    # Settings of one back end, such as num_beams, as a JSON object.
    extra_json: str = "{}"

    def __post_init__(self) -> None:
        rules = {
            "max_gen_toks must be at least 1": self.max_gen_toks >= 1,
            "temperature cannot be negative": self.temperature >= 0,
            "top_p must be above 0 and at most 1": 0 < self.top_p <= 1,
            "min_p must be from 0 to 1": 0 <= self.min_p <= 1,
            "repetition_penalty must be above 0": self.repetition_penalty > 0,
        }
        for rule, holds in rules.items():
            if not holds:
                raise UserError(f"Fix the generation settings: {rule}.")

    @classmethod
    def from_kwargs(cls, gen_kwargs: Mapping[str, Any], default_max_gen_toks: int = 256) -> Self:
        """Read the harness's generation kwargs."""
        given = {name: value for name, value in gen_kwargs.items() if value is not None}
        if given.get("do_sample"):
            given.setdefault("temperature", 1.0)
        if given.get("num_beams") == 1:
            del given["num_beams"]
        if given.pop("n", 1) != 1 or given.pop("num_return_sequences", 1) != 1:
            raise UserError("Ask for several samples with the task's `repeats`, not in gen_kwargs.")
        try:
            kwargs = dict(normalize_gen_kwargs(given, default_max_gen_toks))
            del kwargs["do_sample"]
            temperature = float(kwargs.pop("temperature", 0.0))
            sampling: dict[str, Any] = {
                "top_p": float(kwargs.pop("top_p", 1.0)),
                "top_k": max(0, int(kwargs.pop("top_k", 0))),
                "min_p": float(kwargs.pop("min_p", 0.0)),
                "seed": kwargs.pop("seed", None),
            }
            penalty = float(kwargs.pop("repetition_penalty", 1.0))
        except (TypeError, ValueError) as error:
            raise UserError(f"A generation setting must be a number: {error}.") from None
        return cls(
            max_gen_toks=kwargs.pop("max_gen_toks"),
            until=tuple(filter(None, kwargs.pop("until"))),
            temperature=temperature,
            repetition_penalty=penalty,
            **(sampling if temperature else {}),
            extra_json=json.dumps(kwargs, sort_keys=True),
        )

    @property
    def greedy(self) -> bool:
        return self.temperature == 0

    @property
    def extra(self) -> dict[str, Any]:
        return dict(json.loads(self.extra_json))

    def as_json(self) -> dict[str, Any]:
        values = asdict(self) | {"until": list(self.until)}
        del values["extra_json"]
        return values | self.extra


@dataclass(frozen=True)
class Job:
    prompt: Prompt
    settings: Settings

    @cached_property
    def first_seed(self) -> int:
        return int(digest(self.settings.seed, prompt_text(self.prompt))[:15], 16)


class Draw(NamedTuple):
    """One sample of a job."""

    job: Job
    number: int = 0

    @property
    def seed(self) -> int:
        # Consecutive, which is how vLLM seeds the n samples of one request.
        return self.job.first_seed + self.number


@dataclass
class Sample:
    text: str
    # Of each generated token, the end-of-sequence token included.
    token_logprobs: list[float] | None = None
    # The next-token distribution, averaged over the generated steps.
    distribution: NDArray[np.float32] | None = None
    # Each step's likeliest tokens, best first, with their log-probabilities.
    top_logprobs: list[list[tuple[str, float]]] | None = None

    def as_json(self) -> list[Any]:
        """All but the distribution, which is too large to keep."""
        return [self.text, self.token_logprobs, self.top_logprobs]

    @classmethod
    def from_json(cls, values: list[Any]) -> Self:
        text, token_logprobs, *steps = values
        top = [[*map(tuple, step)] for step in steps[0]] if any(steps) else None
        return cls(text, token_logprobs, top_logprobs=top)


class Score(NamedTuple):
    logprob: float
    is_greedy: bool
