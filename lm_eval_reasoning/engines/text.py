"""The adapter for any other harness model, through its `generate_until`."""

from collections.abc import Iterator, Sequence
from typing import Any

from lm_eval.api.instance import Instance

from lm_eval_reasoning.engines.base import Engine, Finished, causal_room
from lm_eval_reasoning.engines.types import Detail, Draw, Sample, Settings


class TextEngine(Engine):
    """The model seeds its own samples, and nothing is stored, since its identity is unknown."""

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
            Instance("generate_until", {}, (draw.job.prompt, self._kwargs(draw.job.settings)), 0)
            for draw in draws
        ]
        yield list(zip(draws, map(Sample, self.lm.generate_until(requests)), strict=True))

    def _kwargs(self, settings: Settings) -> dict[str, Any]:
        """Only what was asked for, since this back end may know no other setting."""
        neutral = Settings(1).as_json()
        asked = {k: v for k, v in settings.as_json().items() if k != "seed" and v != neutral.get(k)}
        if not settings.greedy and any(kind.__name__ == "HFLM" for kind in type(self.lm).__mro__):
            asked = {"top_k": 0, "top_p": 1.0} | asked
        return asked | {
            "until": list(settings.until),
            "max_gen_toks": settings.max_gen_toks,
            "temperature": settings.temperature,
            "do_sample": not settings.greedy,
        }
