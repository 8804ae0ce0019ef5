"""Which of the named tasks are ours, read from the index without building any."""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from lm_eval_reasoning.errors import UserError

_OUR_CLASSES = "lm_eval_reasoning.tasks."


def leaves(spec: Any, index: dict[str, Any]) -> dict[str, Any]:
    """The config of each task that a name, or a task's own config, stands for."""
    if isinstance(spec, dict):
        config = spec
    elif isinstance(spec, str) and spec in index:
        entry = index[spec]
        config = entry.cfg or {"group": spec, "task": sorted(entry.tags)}
    else:
        return {str(getattr(spec, "task_name", spec)): {}}
    members = config.get("task", config.get("group"))
    if isinstance(members, list):
        return {name: cfg for member in members for name, cfg in leaves(member, index).items()}
    if config is spec and "class" not in config and members in index:
        return leaves(members, index)
    return {str(members): config}


def is_ours(config: dict[str, Any]) -> bool:
    return _OUR_CLASSES in str(config.get("class"))


def task_class(config: dict[str, Any]) -> Any:
    """The index keeps a `!function` as its dotted name, behind the YAML file's folder."""
    named = config["class"]
    if not isinstance(named, str):
        return named
    module, _, name = Path(named).name.rpartition(".")
    try:
        return getattr(import_module(module), name)
    except (AttributeError, ModuleNotFoundError) as error:
        raise UserError(f"{config['task']}: its `class` cannot be loaded: {error}.") from None


def without_repeats(
    specs: list[Any], index: dict[str, Any], among: Callable[[Any], bool] = is_ours
) -> list[Any]:
    """Name each of these tasks once. A wildcard matches a group and its members alike."""
    expanded: list[Any] = []
    for spec in specs:
        tasks = leaves(spec, index)
        is_tag = isinstance(spec, str) and spec in index and not index[spec].cfg
        expanded += tasks if is_tag and all(map(among, tasks.values())) else [spec]
    covered: set[str] = set()
    kept = set()
    members = [leaves(spec, index) for spec in expanded]
    # Largest first, and a group before a task of the same size.
    for place in sorted(
        range(len(expanded)), key=lambda i: (-len(members[i]), str(expanded[i]) in members[i])
    ):
        tasks = members[place]
        if not (tasks.keys() <= covered and all(map(among, tasks.values()))):
            kept.add(place)
            covered |= tasks.keys()
    return [spec for place, spec in enumerate(expanded) if place in kept]
