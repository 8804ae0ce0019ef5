"""Check options and load our tasks' data first. The harness does so after the model has loaded."""

from collections.abc import Collection, Mapping
from difflib import get_close_matches
from typing import Any

from lm_eval_reasoning.errors import UserError, did_you_mean
from lm_eval_reasoning.plugin.selection import is_ours, leaves, task_class, without_repeats
from lm_eval_reasoning.tasks.options import scope_applies, unknown_option


def load_ours(specs: list[Any], manager: Any, model_arguments: Collection[str]) -> list[Any]:
    """The specs, with our tasks and groups built. Upstream ones are left for the harness."""
    index = manager.task_index
    specs = without_repeats(specs, index)
    configs = {name: cfg for spec in specs for name, cfg in leaves(spec, index).items()}
    ours = {name: task_class(cfg) for name, cfg in configs.items() if is_ours(cfg)}
    metadata = {k: v for k, v in (manager.metadata or {}).items() if k not in model_arguments}
    _check_names(metadata, ours, index, others_may_read=len(ours) < len(configs))
    families = sorted({kind.family for kind in ours.values()})
    if metadata.get("data_file") and len(families) > 1:
        raise UserError(
            f"data_file holds one family's rows, and this run has {' and '.join(families)}. "
            f"""Scope it: --metadata '{{"{families[0]}": {{"data_file": "PATH"}}}}'."""
        )
    return [
        manager._load_spec(spec) if all(map(is_ours, leaves(spec, index).values())) else spec
        for spec in specs
    ]


def _check_names(
    metadata: Mapping[str, Any], ours: dict[str, Any], index: dict[str, Any], others_may_read: bool
) -> None:
    """A misspelt option or scope would be ignored, and the run would score something else."""
    for name, value in metadata.items():
        if _is_known(name, value, ours):
            continue
        # One config file may serve runs of different tasks. Importing them all takes a while.
        installed = {
            task: task_class(entry.cfg)
            for task, entry in index.items()
            if entry.cfg and is_ours(entry.cfg)
        }
        if _is_known(name, value, installed):
            continue
        if scoped := _in_scope(name, installed):
            known = _options_of(scoped)
            raise unknown_option(min(value.keys() - known), sorted(known), name)
        options = sorted(_options_of(ours.values()))
        scopes = {*installed, *(kind.family for kind in installed.values())}
        if others_may_read and not get_close_matches(name.lower(), [*options, *scopes], cutoff=0.8):
            continue
        if isinstance(value, dict):
            raise UserError(f"'{name}' is no task or family.{did_you_mean(name, scopes)}")
        raise unknown_option(name, options, ", ".join(ours) if len(ours) < 4 else "these tasks")


def _is_known(name: str, value: Any, tasks: dict[str, Any]) -> bool:
    scoped = _in_scope(name, tasks)
    if not scoped:
        return name in _options_of(tasks.values())
    return not isinstance(value, dict) or value.keys() <= _options_of(scoped)


def _in_scope(scope: str, tasks: dict[str, Any]) -> list[Any]:
    return [kind for task, kind in tasks.items() if scope_applies(scope, task, kind.family)]


def _options_of(kinds: Any) -> set[str]:
    return {name for kind in kinds for name in kind.options_model.model_fields}
