"""Merge `--metadata` into the metadata of `--config`."""

from argparse import Namespace
from functools import wraps
from typing import Any


def patch(evaluate_config: Any) -> None:
    """The harness lets the flag replace the file's whole metadata, which would turn voting off."""
    config_class = evaluate_config.EvaluatorConfig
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
