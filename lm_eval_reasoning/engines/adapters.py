"""Choosing the adapter for a loaded harness model."""

from pathlib import Path

from lm_eval.api.model import LM

from lm_eval_reasoning.engines.base import Engine

_OPENAI_PROTOCOL = "lm_eval.models.openai_completions"


def engine_for(lm: LM, store: Path | None = None) -> Engine:
    """Only exact classes get an adapter: a subclass may change how text is generated."""
    kind = type(lm)
    if (kind.__module__, kind.__name__) == ("lm_eval.models.huggingface", "HFLM"):
        from lm_eval_reasoning.engines.hf.engine import TransformersEngine

        return TransformersEngine(lm, store)
    if (kind.__module__, kind.__name__) == ("lm_eval.models.vllm_causallms", "VLLM"):
        from lm_eval_reasoning.engines.vllm import VllmEngine

        return VllmEngine(lm, store)
    if kind.__module__ == _OPENAI_PROTOCOL:
        from lm_eval_reasoning.engines.api import ApiEngine

        return ApiEngine(lm, store)
    from lm_eval_reasoning.engines.text import TextEngine

    return TextEngine(lm, store)
