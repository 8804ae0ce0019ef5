"""Patches of how the harness reads its command line."""

from argparse import Namespace
from functools import wraps
from typing import Any


def patch(evaluate_config: Any) -> None:
    _merge_metadata_flag(evaluate_config.EvaluatorConfig)
    _skip_built_in_tasks(evaluate_config.EvaluatorConfig)


def _skip_built_in_tasks(config_class: Any) -> None:
    """The harness indexes its 14,000 tasks first, which is half of a short run of ours."""
    stock = config_class.process_tasks

    @wraps(stock)
    def process_tasks(config: Any, metadata: dict[str, Any] | None = None) -> Any:
        from lm_eval_reasoning.plugin import launch
        from lm_eval_reasoning.plugin.selection import is_ours, leaves

        names = launch.split_names(config.tasks)
        metadata = metadata or config.metadata or {}
        manager = launch.without_built_in_tasks(names, metadata, config.include_path)
        matches = manager.match_tasks(names) if manager else []
        configs = [cfg for name in matches for cfg in leaves(name, manager.task_index).values()]
        if not (configs and all(map(is_ours, configs))):
            return stock(config, metadata)
        with launch.using_task_manager(manager):
            return stock(config, metadata)

    config_class.process_tasks = process_tasks


def _merge_metadata_flag(config_class: Any) -> None:
    """The harness lets the flag replace the file's whole metadata, which would turn voting off."""
    stock = config_class.from_cli.__func__

    @wraps(stock)
    def from_cli(cls: Any, namespace: Namespace) -> Any:
        path, flag = getattr(namespace, "config", None), getattr(namespace, "metadata", None)
        if path and flag and isinstance(saved := cls.load_yaml_config(path).get("metadata"), dict):
            namespace = Namespace(**vars(namespace) | {"metadata": merge_metadata(saved, flag)})
        return stock(cls, namespace)

    config_class.from_cli = classmethod(from_cli)


def merge_metadata(saved: dict[str, Any], flag: dict[str, Any]) -> dict[str, Any]:
    """The flag wins, also over the file's narrower scopes."""
    merged = dict(saved)
    for scope, values in saved.items():
        if isinstance(values, dict):
            overridden = set(flag)
            for wider, given in flag.items():
                is_rival = isinstance(given, dict) and wider != scope and given.keys() & values
                if is_rival and _holds(wider, scope):
                    overridden |= given.keys()
            merged[scope] = {name: v for name, v in values.items() if name not in overridden}
    for name, value in flag.items():
        both_scoped = isinstance(value, dict) and isinstance(merged.get(name), dict)
        merged[name] = merged[name] | value if both_scoped else value
    return merged


def _holds(wider: str, scope: str) -> bool:
    """Whether one scope holds another: `llemma` holds `llemma_math`, and also `ocw_courses`."""
    if scope.startswith(f"{wider}_"):
        return True
    from lm_eval_reasoning.plugin.launch import task_manager
    from lm_eval_reasoning.plugin.selection import is_ours, task_class

    families = {
        task_class(entry.cfg).family
        for name, entry in task_manager([]).task_index.items()
        if f"{name}_".startswith(f"{scope}_") and is_ours(entry.cfg or {})
    }
    return families == {wider}
