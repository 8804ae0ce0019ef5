"""Building a task again from a results file, which may come from anyone."""

import pkgutil
import re
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from lm_eval.tasks._yaml_loader import load_yaml

from lm_eval_reasoning.contracts.record import Doc
from lm_eval_reasoning.errors import UserError, did_you_mean
from lm_eval_reasoning.runs.rescore.saved import SavedTask
from lm_eval_reasoning.tasks.harness import ReasoningTask
from lm_eval_reasoning.tasks.options import Options, read_options, scope_applies, unknown_option

Task = ReasoningTask[Options]
# The task manager's entries, by name.
Index = Mapping[str, Any]

_OUR_CLASS = re.compile(r"(lm_eval_reasoning\.tasks(?:\.[a-z]\w*)+)\.(\w+)")
_PLAIN_KEYS = ("dataset_name", "output_type", "repeats", "generation_kwargs", "target_delimiter")
# A template can run code, and a function is saved as its source.
_CODE = re.compile(r"\{[{%]|^\s*(?:def |@|<)|\blambda\b")


@dataclass(frozen=True)
class Recipe:
    """All that a worker process needs to build the task."""

    kind: type[Task]
    config: dict[str, Any]
    # The task's entry in the new results file.
    shown: dict[str, Any]

    def build(self) -> Task:
        task = self.kind(deepcopy(self.config))
        # What loading the data found out, such as how many rows were skipped.
        task.config.metadata.update(self.shown["metadata"])
        task.config.task_alias = self.shown.get("task_alias")
        return task


def task_class(saved: SavedTask) -> type[Task]:
    named = str(saved.config["metadata"]["class"])
    if not (parts := _OUR_CLASS.fullmatch(named)):
        raise UserError(
            f"{saved.name} was scored by {named}. rescore imports only the classes of "
            "lm_eval_reasoning.tasks. Leave that task out with --tasks."
        )
    try:
        kind = pkgutil.resolve_name(f"{parts[1]}:{parts[2]}")
    except ImportError, AttributeError:
        kind = None
    if not (isinstance(kind, type) and issubclass(kind, ReasoningTask)):
        raise UserError(f"{saved.name}: this release has no task class {named}. Upgrade it.")
    return kind


def check_option_names(given: Mapping[str, Any], tasks: Sequence[SavedTask]) -> None:
    """An option that no task reads would leave the scores as they were, in silence."""
    kinds = {saved.name: task_class(saved) for saved in tasks}
    for name, value in given.items():
        scoped = [kind for task, kind in kinds.items() if scope_applies(name, task, kind.family)]
        known = {o for kind in scoped or kinds.values() for o in kind.options_model.model_fields}
        if not scoped and isinstance(value, dict) and name not in known:
            raise UserError(
                f"'{name}' is no task or family of this run.{did_you_mean(name, kinds)}"
            )
        for option in value if scoped and isinstance(value, dict) else [] if scoped else [name]:
            if option not in known:
                raise unknown_option(option, list(known), name if scoped else "this run's tasks")


def recipe_for(saved: SavedTask, doc: Doc, given: Mapping[str, Any], index: Index) -> Recipe:
    """The task as it was run, with the `given` options laid over its own."""
    kind, metadata = task_class(saved), saved.config["metadata"]
    options, version = _options(saved, kind, given), _version(saved, index)
    config = {key: saved.config[key] for key in _PLAIN_KEYS if key in saved.config}
    if config.get("output_type") == "generate_until":
        config.setdefault("generation_kwargs", {"until": []})
    config |= _templates(saved, index) | {
        "task": saved.name,
        "docs": [doc],
        "options": options,
        "unsafe_code": _runs_programs(saved, index),
        "metadata": {"version": version},
    }
    shown = metadata | {"options": options, "version": version}
    return Recipe(kind, config, saved.config | {"metadata": shown})


def _version(saved: SavedTask, index: Index) -> Any:
    """The installed task's, whose rules give the new scores."""
    installed = (index[saved.name].cfg or {}) if saved.name in index else {}
    metadata = saved.config["metadata"]
    if str(installed.get("class")).endswith(metadata["class"]):
        metadata = metadata | installed.get("metadata", {})
    return metadata.get("version", 1)


def _options(saved: SavedTask, kind: type[Task], given: Mapping[str, Any]) -> dict[str, Any]:
    layers = [saved.config["metadata"]["options"], given]
    before, after = (
        read_options(kind.options_model, layers[:count], saved.name, kind.family).model_dump(
            mode="json"
        )
        for count in (1, 2)
    )
    allowed: frozenset[str] = getattr(kind, "scoring_options", frozenset())
    for name in (name for name in after if after[name] != before[name]):
        if name not in allowed:
            raise UserError(
                f"{saved.name}: {name} decides what the model is asked or how it samples, so "
                f"changing it needs a new run. Options that rescore can change: "
                f"{', '.join(sorted(allowed)) or 'none'}."
            )
        if before.get("stop_early") and saved.config.get("repeats", 1) > 1:
            raise UserError(
                f"{saved.name}: with stop_early, {name} decided when sampling stopped, so changing "
                "it needs a new run."
            )
    return after


def _templates(saved: SavedTask, index: Index) -> dict[str, Any]:
    """The harness renders these when it builds a task, so code must be installed to be used."""
    templates = {}
    for key in ("doc_to_text", "doc_to_target", "doc_to_choice"):
        value = saved.config.get(key)
        is_code = isinstance(value, str) and _CODE.search(value)
        if not is_code or any((entry.cfg or {}).get(key) == value for entry in index.values()):
            templates[key] = value
        elif callable(function := installed_config(saved.name, index).get(key)):
            templates[key] = function
        elif key != "doc_to_text":
            raise UserError(
                f"{saved.name} was run with a {key} that no installed task has, and rescore runs "
                "no code from a results file. Name the folder of its YAML file with --include_path."
            )
    # Prompts are read from the log.
    return templates | {"doc_to_text": templates.get("doc_to_text") or ""}


def installed_config(name: str, index: Index) -> dict[str, Any]:
    path = index[name].yaml_path if name in index else None
    return dict(load_yaml(path, resolve_func=True)) if path else {}


def _runs_programs(saved: SavedTask, index: Index) -> bool:
    """The results file's word is not enough to say no."""
    named = saved.config["metadata"]["class"]
    configs = [entry.cfg for entry in index.values() if entry.cfg]
    same_class = [config for config in configs if str(config.get("class")).endswith(named)]
    return any(config.get("unsafe_code") for config in [saved.config, *same_class])
