"""The settings with which an agent writes."""

from collections.abc import Mapping
from typing import Any

from lm_eval_reasoning.engines.types import (
    LLEMMA_TEMPERATURE,
    LLEMMA_TOP_P,
    OTHER_NAMES_OF_THE_LIMIT,
    Settings,
)

_WHERE_THE_TASK_IS_GREEDY = {"temperature": LLEMMA_TEMPERATURE, "top_p": LLEMMA_TOP_P}
_NAMES_OF_THE_LIMIT = {"max_gen_toks", *OTHER_NAMES_OF_THE_LIMIT}


def agent_settings(task: Mapping[str, Any], *choices: Mapping[str, Any]) -> Settings:
    """Each choice is laid over the last. A greedy task is sampled, or copies would all agree."""
    kwargs = dict(task)
    if Settings.from_kwargs(kwargs).greedy:
        kwargs = _WHERE_THE_TASK_IS_GREEDY | _without(kwargs, {"do_sample", "temperature", "top_k"})
    for choice in choices:
        if "temperature" in choice:
            kwargs = _without(kwargs, {"do_sample"})
        if choice.keys() & _NAMES_OF_THE_LIMIT:
            kwargs = _without(kwargs, _NAMES_OF_THE_LIMIT)
        kwargs |= choice
    return Settings.from_kwargs(kwargs)


def _without(kwargs: Mapping[str, Any], names: set[str]) -> dict[str, Any]:
    return {name: value for name, value in kwargs.items() if name not in names}
