"""Let our filters check and set up the YAML tasks that name them."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

from lm_eval_reasoning.plugin.registry import FILTERS


def configured(config: Mapping[str, Any], metadata: Mapping[str, Any] | None) -> dict[str, Any]:
    """A config from the index, as its filters will make it. Their refusals need no model."""
    changed = dict(config)
    for kind in our_filters(config):
        merged = {**(config.get("metadata") or {}), **(metadata or {})}
        changed |= kind.configure(changed | {"metadata": merged})
    return changed


def prepare_task(task: Any) -> None:
    for kind in our_filters(vars(task.config)):
        for key, value in kind.configure(vars(task.config)).items():
            task.set_config(key, value)
        kind.prepare_task(task)


def our_filters(config: Mapping[str, Any]) -> list[Any]:
    """The classes of those that a task names. A metric that goes with a filter has its name."""
    pipelines, metrics = config.get("filter_list") or (), config.get("metric_list") or ()
    names = [step["function"] for pipeline in pipelines for step in pipeline["filter"]]
    names += [metric["metric"] for metric in metrics]
    return [resolve_name(target) for name, target in FILTERS.items() if name in names]
