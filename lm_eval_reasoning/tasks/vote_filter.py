"""The filter `vote`, and a metric to go with it, for any YAML task."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from lm_eval_reasoning.contracts.run import current_run
from lm_eval_reasoning.data.rows import describe
from lm_eval_reasoning.engines.types import Settings, overlaid
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.scorers.math import equivalent, voting_rule
from lm_eval_reasoning.scorers.math.extraction import choice_answer, gsm8k_answer, math_answer
from lm_eval_reasoning.scorers.voting import EXACT, Vote
from lm_eval_reasoning.tasks.filters import TaskFilter
from lm_eval_reasoning.tasks.options import Options, read_options
from lm_eval_reasoning.tasks.sampled import SamplingOptions, check_samples_differ

# What the harness's `regex` filter gives when it finds nothing.
INVALID = "[invalid]"
_LONGEST_BARE_ANSWER = 200
_EXTRACTORS: dict[str, Callable[[str], str | None]] = {
    "auto": math_answer,
    "math": math_answer,
    "gsm8k": gsm8k_answer,
    "choice": choice_answer,
    "none": str.strip,
}


class _Settings(BaseModel):
    model_config = ConfigDict(extra="forbid")

    extract: Literal["auto", "math", "gsm8k", "choice", "none"] = "auto"
    equivalence: Literal["math", "exact"] = "math"
    relative_tolerance: float = Field(0.0, ge=0, lt=1)
    invalid: str = INVALID


class VoteFilter(TaskFilter):
    """Like the harness's `majority_vote`, it gives each question a list of one answer."""

    def __init__(self, **settings: Any) -> None:
        try:
            self._settings = _Settings.model_validate(settings)
        except ValidationError as error:
            raise UserError(
                f"The filter `vote`, {describe(error)}. "
                f"Its settings are: {', '.join(_Settings.model_fields)}."
            ) from None
        by_value = voting_rule(relative_tolerance=self._settings.relative_tolerance)
        self._rule = by_value if self._settings.equivalence == "math" else EXACT

    @classmethod
    def configure(cls, config: Mapping[str, Any]) -> dict[str, Any]:
        """The task takes the voting tasks' sampling options."""
        name, metadata = config["task"], config.get("metadata") or {}
        # Those that choose the rows of our tasks may mean something else to this one.
        own = {key: value for key, value in metadata.items() if key not in Options.model_fields}
        options = read_options(SamplingOptions, [own], name, family=name)
        repeats = options.majority_voting or config.get("repeats", 1)
        kwargs = config.get("generation_kwargs") or {}
        if repeats == 1:
            return {"repeats": 1}
        kwargs = overlaid(options.over(kwargs), current_run().gen_kwargs)
        check_samples_differ(name, repeats, Settings.from_kwargs(kwargs))
        # Without do_sample, the harness's cache would serve one sample K times.
        return {"repeats": repeats, "generation_kwargs": kwargs | {"do_sample": True}}

    def apply(self, resps: Iterable[Sequence[str]], docs: Sequence[Any]) -> list[list[str]]:
        winners = (Vote(self._answers(samples), self._rule).winner for samples in resps)
        return [[winner or self._settings.invalid] for winner in winners]

    def _answers(self, samples: Sequence[str]) -> list[str | None]:
        if isinstance(samples, str):
            raise UserError("The filter `vote` needs all samples. Put `take_first` after it.")
        answers = list(map(_EXTRACTORS[self._settings.extract], samples))
        if self._settings.extract == "auto" and not any(answers):
            answers = list(map(_bare_answer, samples))
        return [None if answer in ("", self._settings.invalid) else answer for answer in answers]


def _bare_answer(sample: str) -> str | None:
    """A sample that is only an answer, as after a `regex` filter."""
    text = sample.strip()
    return text if len(text) <= _LONGEST_BARE_ANSWER and "\n" not in text else None


def math_match(
    references: Sequence[Any], predictions: Sequence[Any], relative_tolerance: float = 0.0
) -> float:
    """A metric in place of `exact_match`: whether the answer is equivalent to the target."""
    (gold,), (answer,) = references, predictions
    if not isinstance(answer, str):
        (answer,) = answer
    return float(equivalent(str(gold), answer, relative_tolerance=relative_tolerance))
