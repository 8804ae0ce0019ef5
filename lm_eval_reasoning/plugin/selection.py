"""Which of the named tasks are ours, read from the index without building any."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from lm_eval_reasoning.errors import UserError

_OUR_CLASSES = "lm_eval_reasoning.tasks."
_ROWS = {"class", "custom_dataset", "dataset_path"}


def leaves(spec: Any, index: dict[str, Any]) -> dict[str, Any]:
    """The config of each task in a name, a file, a config or a built object. Empty if unknown."""
    from lm_eval.tasks._yaml_loader import load_yaml

    if isinstance(spec, dict):
        config = spec
    elif not isinstance(spec, str):
        return _built_leaves(spec)
    elif spec in index:
        config = index[spec].cfg or {"group": spec, "task": sorted(index[spec].tags)}
    elif spec.endswith(".yaml") and Path(spec).expanduser().is_file():
        config = load_yaml(spec, resolve_func=False)
    else:
        return {spec: {}}
    members = config.get("task", config.get("group"))
    if not isinstance(members, list):
        return {str(members): config}
    each = (leaves(_named_by(member, index), index) for member in members)
    return {name: cfg for configs in each for name, cfg in configs.items()}


def _named_by(member: Any, index: dict[str, Any]) -> Any:
    """A group's member may be a name with changes, which looks like a config of its own."""
    if not isinstance(member, dict):
        return member
    name = member.get("group", member.get("task"))
    is_new = member.keys() & _ROWS or isinstance(member.get("task"), list)
    return member if is_new and name not in index else name


def _built_leaves(built: Any) -> dict[str, Any]:
    tasks = built.get_all_tasks() if hasattr(built, "get_all_tasks") else [built]
    return {task.task_name: vars(task.config) | {"class": type(task)} for task in tasks}


def is_our_task(task: Any) -> bool:
    """For a built task or its class. Asking for the base class would import it in every run."""
    return hasattr(task, "table_row")


def has_our_class(config: dict[str, Any]) -> bool:
    return _OUR_CLASSES in str(config.get("class"))


def is_ours(config: dict[str, Any]) -> bool:
    """A user's subclass counts too, and is imported to find out."""
    named = config.get("class")
    if has_our_class(config):
        return True
    if named is None or "/lm_eval/tasks/" in str(named):
        return False
    return is_our_task(task_class(config))


def task_class(config: dict[str, Any]) -> Any:
    """The index keeps a `!function` as its dotted name, behind the YAML file's folder."""
    from lm_eval.tasks._yaml_loader import _import_func_in_yml

    named = config["class"]
    if not isinstance(named, str):
        return named
    try:
        return _import_func_in_yml(Path(named).name, Path(named).parent)
    except (AttributeError, ImportError, ValueError) as error:
        cause = error.__cause__ or error
        raise UserError(f"{config['task']}: its `class` cannot be loaded: {cause}.") from None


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
        is_name = isinstance(expanded[place], str) and expanded[place] in index
        if not (is_name and tasks.keys() <= covered and all(map(among, tasks.values()))):
            kept.add(place)
            covered |= tasks.keys()
    return [spec for place, spec in enumerate(expanded) if place in kept]
