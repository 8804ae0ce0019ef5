"""The adapter for any other harness model, through its `generate_until`."""

from collections.abc import Iterator, Sequence
from typing import Any

from lm_eval.api.instance import Instance

from lm_eval_reasoning.engines.base import Engine, Finished, causal_room
from lm_eval_reasoning.engines.types import Detail, Draw, Job, Sample, Settings


class TextEngine(Engine):
    """Most seed their own samples. Nothing is stored, since their identity is unknown."""

    def _identify(self) -> None:
        return None

    def prompt_room(self, new_tokens: int) -> int | None:
        window = getattr(self.lm, "max_length", None)
        if not (window and getattr(self.lm, "tokenizer", None) and hasattr(self.lm, "tok_encode")):
            return None
        seq2seq = getattr(self.lm, "backend", None) == "seq2seq"
        return int(window) if seq2seq else causal_room(window, new_tokens)

    def _draw(self, draws: Sequence[Draw], details: Detail) -> Iterator[Finished]:
        requests = [
            Instance("generate_until", {}, (job.prompt, self._kwargs(job.settings, number)), 0)
            for job, number in draws
        ]
        yield list(zip(draws, map(Sample, self.lm.generate_until(requests)), strict=True))

    @property
    def _sends_a_seed(self) -> bool:
        """Such as `litellm`. With the harness's one seed, a server would repeat one sample."""
        payload = getattr(self.lm, "_create_payload", None)
        return getattr(payload, "__module__", None) == "lm_eval.models.openai_completions"

    def _kwargs(self, settings: Settings, number: int) -> dict[str, Any]:
        """Only what was asked for, since this back end may know no other setting."""
        neutral = Settings(1).as_json()
        asked = {k: v for k, v in settings.as_json().items() if k != "seed" and v != neutral.get(k)}
        if not settings.greedy and any(kind.__name__ == "HFLM" for kind in type(self.lm).__mro__):
            asked = {"top_k": 0, "top_p": 1.0} | asked
        if settings.seed is not None and self._sends_a_seed:
            # The same for all prompts, since the harness sends only equal settings side by side.
            asked["seed"] = Draw(Job("", settings), number).seed % 2**31
        return asked | {
            "until": list(settings.until),
            "max_gen_toks": settings.max_gen_toks,
            "temperature": settings.temperature,
            "do_sample": not settings.greedy,
        }
