"""Check options and load our tasks' data first. The harness does so after the model has loaded."""

from collections.abc import Collection, Mapping
from difflib import get_close_matches
from typing import Any

from lm_eval.api.registry import get_model
from lm_eval.tasks._index import TaskIndex

from lm_eval_reasoning.contracts.run import current_run
from lm_eval_reasoning.engines.types import Settings
from lm_eval_reasoning.errors import UserError, did_you_mean
from lm_eval_reasoning.models.backends import parameters_of
from lm_eval_reasoning.plugin.selection import (
    has_our_class,
    is_ours,
    leaves,
    task_class,
    without_repeats,
)
from lm_eval_reasoning.retrieval.depth import Depth
from lm_eval_reasoning.tasks.options import scope_applies, unknown_option


def load_ours(specs: list[Any], manager: Any, model_arguments: Collection[str]) -> list[Any]:
    """The specs, with our tasks and groups built. Upstream ones are left for the harness."""
    index = manager.task_index
    specs = without_repeats(specs, index)
    configs = {name: cfg for spec in specs for name, cfg in leaves(spec, index).items()}
    metadata = {k: v for k, v in (manager.metadata or {}).items() if k not in model_arguments}
    check_metadata(metadata, configs, index)
    return [
        _built(spec, manager) if all(map(is_ours, leaves(spec, index).values())) else spec
        for spec in specs
    ]


def _built(spec: Any, manager: Any) -> Any:
    if isinstance(spec, dict) and "group" in spec and "class" not in spec:
        # The harness would lay a group's own keys, such as its list of tasks, over each member.
        entry = TaskIndex.entry_from_config(spec)
        return manager._factory.build(entry, registry=manager.task_index)
    return manager._load_spec(spec) if isinstance(spec, str | dict) else spec


def check_metadata(
    metadata: Mapping[str, Any], configs: Mapping[str, Any], index: dict[str, Any]
) -> None:
    """The run's options against the configs of its tasks. No data is loaded."""
    ours = {name: task_class(cfg) for name, cfg in configs.items() if is_ours(cfg)}
    _check_names(metadata, ours, index, others_may_read=len(ours) < len(configs))
    families = sorted({kind.family for kind in ours.values()})
    if metadata.get("data_file") and len(families) > 1:
        raise UserError(
            f"data_file holds one family's rows, and this run has {' and '.join(families)}. "
            f"""Scope it: --metadata '{{"{families[0]}": {{"data_file": "PATH"}}}}'."""
        )


def check_flags(arguments: Mapping[str, Any], tasks: Collection[str]) -> None:
    """Arguments of `simple_evaluate` that the harness would ignore, or fail on after loading."""
    given, used = arguments["metadata"] or {}, arguments["task_manager"].metadata or {}
    if dropped := [name for name, value in given.items() if used.get(name) != value]:
        raise UserError(
            f"With task_manager=, the harness ignores metadata=, so '{dropped[0]}' would be lost. "
            "Give it as TaskManager(metadata=...)."
        )
    if arguments["check_integrity"]:
        raise UserError(
            "--check_integrity runs the tests of the harness's own checkout, which know none of "
            "our tasks. Leave it out."
        )
    if not (samples := arguments["samples"]):
        return
    example = f"""such as '{{"{min(tasks)}": [0, 2]}}'"""
    if not isinstance(samples, dict):
        raise UserError(f"--samples takes a JSON object, {example}, or a file that holds one.")
    # A task that a group defines itself runs as `group::task`.
    if not any(name.rpartition("::")[2] in tasks for name in samples):
        raise UserError(
            "--samples names no task of this run, so every document would be used. Name tasks and "
            f"not groups, {example}."
        )


def check_before_loading(tasks: Mapping[str, Any], arguments: Mapping[str, Any]) -> None:
    """Our built tasks against the arguments of `simple_evaluate`."""
    if arguments["limit"] is not None and arguments["limit"] <= 0:
        raise UserError("--limit must be above 0: a number of documents, or a share below 1.")
    for task in tasks.values():
        size, chosen = len(task.eval_docs), (arguments["samples"] or {}).get(task.name, [0])
        # The harness takes an empty list for all documents.
        if not (
            isinstance(chosen, Collection) and chosen and all(n in range(size) for n in chosen)
        ):
            raise UserError(f"--samples for {task.name} must list numbers from 0 to {size - 1}.")
        task.check_allowed(arguments["confirm_run_unsafe_code"])
        if task.needs_sample_log and not (arguments["log_samples"] or arguments["predict_only"]):
            raise UserError(
                f"{task.name} has no labels here, so its result is the sample log. "
                "Add --log_samples and --output_path."
            )
        if task.config.num_fewshot != 0:
            task.load_exemplars(arguments["num_fewshot"] or 0)
        if task.OUTPUT_TYPE == "generate_until":
            task.set_config("generation_kwargs", current_run().gen_kwargs, update=True)
            task.check_settings(Settings.from_kwargs(task.config.generation_kwargs))
        evidence = (task.evidence(view) for doc in task.eval_docs for view in task.views(doc))
        Depth.check_task(arguments["model_args"].get("k"), task.name, evidence)
        if not arguments["predict_only"]:
            task.check_ready()


def check_spelling(model: str, model_args: Mapping[str, Any]) -> None:
    """A wrapper hands unknown arguments to its back end, and an API back end ignores them."""
    own = parameters_of(get_model(model))
    for name in model_args.keys() - own.keys():
        if close := get_close_matches(name.lower(), own, n=1, cutoff=0.85):
            raise UserError(
                f"--model {model} takes no argument '{name}'. Did you mean '{close[0]}'?"
            )


def _check_names(
    metadata: Mapping[str, Any], ours: dict[str, Any], index: dict[str, Any], others_may_read: bool
) -> None:
    """A misspelt option or scope would be ignored, and the run would score something else."""
    for name, value in metadata.items():
        if _is_known(name, value, ours):
            continue
        # One config file may serve runs of different tasks. Importing them all takes a while.
        installed = ours | {
            task: task_class(entry.cfg)
            for task, entry in index.items()
            if entry.cfg and has_our_class(entry.cfg)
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
