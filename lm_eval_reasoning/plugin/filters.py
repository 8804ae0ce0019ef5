"""Let our filters check and set up the YAML tasks that name them."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

from lm_eval_reasoning.plugin.registry import FILTERS


def configured(config: Mapping[str, Any], metadata: Mapping[str, Any] | None) -> dict[str, Any]:
    """A config from the index, as its filters will make it. Their refusals need no model."""
    changed = dict(config)
    for kind in _named(config.get("filter_list"), config.get("metric_list")):
        merged = {**(config.get("metadata") or {}), **(metadata or {})}
        changed |= kind.configure(changed | {"metadata": merged})
    return changed


def prepare_task(task: Any) -> None:
    for kind in _named(task.config.filter_list, task.config.metric_list):
        for key, value in kind.configure(vars(task.config)).items():
            task.set_config(key, value)
        kind.prepare_task(task)


def _named(pipelines: Any, metrics: Any) -> list[Any]:
    """A metric that goes with a filter has its name."""
    names = [step["function"] for pipeline in pipelines or () for step in pipeline["filter"]]
    names += [metric["metric"] for metric in metrics or ()]
    return [resolve_name(target) for name, target in FILTERS.items() if name in names]
