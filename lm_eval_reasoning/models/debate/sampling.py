"""The settings with which an agent writes."""

from collections.abc import Mapping
from functools import reduce
from typing import Any

from lm_eval_reasoning.engines.types import LLEMMA_TEMPERATURE, LLEMMA_TOP_P, Settings, overlaid

_WHERE_THE_TASK_IS_GREEDY = {"temperature": LLEMMA_TEMPERATURE, "top_p": LLEMMA_TOP_P}


def agent_settings(task: Mapping[str, Any], *choices: Mapping[str, Any]) -> Settings:
    """Each choice is laid over the last. A greedy task is sampled, or copies would all agree."""
    kwargs = dict(task)
    if Settings.from_kwargs(kwargs).greedy:
        kept = {k: v for k, v in task.items() if k not in ("do_sample", "temperature", "top_k")}
        kwargs = _WHERE_THE_TASK_IS_GREEDY | kept
    return Settings.from_kwargs(reduce(overlaid, choices, kwargs))
