"""Patches of how the harness reads its command line."""

from argparse import Namespace
from collections.abc import Sequence
from functools import wraps
from pathlib import Path
from typing import Any

from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.files import CONFIGS
from lm_eval_reasoning.plugin.secrets import mask_in_place


def patch(evaluate_config: Any) -> None:
    _find_our_configs(evaluate_config.EvaluatorConfig)
    _merge_metadata_flag(evaluate_config.EvaluatorConfig)
    _hide_keys(evaluate_config.EvaluatorConfig)
    _skip_built_in_tasks(evaluate_config.EvaluatorConfig)


def comma_separated(words: str | Sequence[str]) -> list[str]:
    """The names of a flag that takes them apart, joined by commas, or both."""
    joined = words if isinstance(words, str) else ",".join(words)
    return list(filter(None, joined.split(",")))


def _find_our_configs(config_class: Any) -> None:
    """`--config configs/majk.json` works outside a checkout too."""
    stock = config_class.load_yaml_config

    @wraps(stock)
    def load_yaml_config(config_path: str | Path) -> Any:
        given = Path(config_path)
        ours = CONFIGS / given.name
        is_ours = given.parent == Path("configs") and not given.exists() and ours.is_file()
        return stock(ours if is_ours else given)

    config_class.load_yaml_config = staticmethod(load_yaml_config)


def _skip_built_in_tasks(config_class: Any) -> None:
    """The harness indexes its 14,000 tasks first, which is half of a short run of ours."""
    stock = config_class.process_tasks

    @wraps(stock)
    def process_tasks(config: Any, metadata: dict[str, Any] | None = None) -> Any:
        from unittest import mock

        from lm_eval_reasoning.plugin.launch import task_manager

        config.tasks = comma_separated(config.tasks)
        manager = task_manager(config.tasks, metadata or config.metadata or {}, config.include_path)
        # The harness builds its own, and has no argument for one.
        with mock.patch("lm_eval.tasks.TaskManager", return_value=manager):
            try:
                return stock(config, metadata)
            except ValueError as error:
                raise UserError(str(error)) from None

    config_class.process_tasks = process_tasks


def _hide_keys(config_class: Any) -> None:
    """With --config, the harness prints and logs all its settings as soon as it has read them."""
    stock = config_class._configure

    @wraps(stock)
    def configure(config: Any) -> Any:
        stock(config)
        for name in ("model_args", "metadata", "hf_hub_log_args"):
            mask_in_place(getattr(config, name) or {})
        return config

    config_class._configure = configure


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
