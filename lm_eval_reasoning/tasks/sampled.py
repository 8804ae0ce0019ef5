"""The base of tasks that may draw K samples of a question."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from pydantic import Field

from lm_eval_reasoning.engines.types import LLEMMA_TEMPERATURE, LLEMMA_TOP_P, Settings
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.tasks.harness import ReasoningTask
from lm_eval_reasoning.tasks.options import Options

if TYPE_CHECKING:
    from lm_eval_reasoning.engines.base import Engine

MAX_SAMPLES = 16384


class SamplingOptions(Options):
    # Each None leaves the choice to the task's YAML, and then to Llemma's setting.
    majority_voting: int | None = Field(None, ge=1, le=MAX_SAMPLES)
    sampling_temperature: float | None = Field(None, ge=0)
    top_p: float | None = Field(None, gt=0, le=1)

    def over(self, generation_kwargs: Mapping[str, Any]) -> dict[str, Any]:
        kwargs = dict(generation_kwargs)
        if self.sampling_temperature is not None:
            kwargs |= {"temperature": self.sampling_temperature, "do_sample": True}
        if self.top_p is not None:
            kwargs["top_p"] = self.top_p
        return kwargs


def check_samples_differ(task: str, count: int, settings: Settings) -> None:
    if count > 1 and (settings.greedy or settings.top_k == 1):
        raise UserError(
            f"{task}: a vote of {count} greedy samples would be one answer {count} times. Sample "
            "with a temperature above 0, without do_sample=False or top_k=1, or set "
            "majority_voting to 1."
        )


class SampledTask[SamplingOptionsT: SamplingOptions](ReasoningTask[SamplingOptionsT]):
    llemma_temperature = LLEMMA_TEMPERATURE

    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__(config)
        self.config.repeats = self.options.majority_voting or self.config.repeats
        if self.config.repeats > 1:
            self.config.generation_kwargs = self._sampling(self.config.generation_kwargs)

    def _sampling(self, from_yaml: dict[str, Any]) -> dict[str, Any]:
        """The harness lays `--gen_kwargs` over these."""
        defaults = {"temperature": self.llemma_temperature, "top_p": LLEMMA_TOP_P}
        return self.options.over(defaults | from_yaml)

    def enter_debate(self) -> None:
        """Agents sample as the task's own vote would."""
        super().enter_debate()
        if self.options.sampling_temperature == 0:
            raise UserError(f"{self.name}: for greedy agents, use --gen_kwargs temperature=0.")
        self.config.generation_kwargs = self._sampling(self.config.generation_kwargs)

    def check_settings(self, settings: Settings) -> None:
        check_samples_differ(self.name, self.config.repeats, settings)

    def check_back_end(self, engine: Engine, uses_chat_template: bool) -> None:
        self.check_settings(Settings.from_kwargs(self.config.generation_kwargs))
        super().check_back_end(engine, uses_chat_template)
