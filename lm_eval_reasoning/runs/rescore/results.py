"""The results file of a rescored run, through the same aggregation as a run's."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from lm_eval import evaluator_utils
from lm_eval.api.group import Group

from lm_eval_reasoning.contracts.record import Record
from lm_eval_reasoning.runs.rescore.saved import SavedRun
from lm_eval_reasoning.runs.rescore.tasks import Index, Task, installed_config
from lm_eval_reasoning.tasks.harness import RECORD

logger = logging.getLogger(__name__)

Children = Mapping[str, Sequence[str]]


def members(name: str, groups: Children) -> list[str]:
    """The tasks that a task's or a group's name stands for."""
    return (
        [t for child in groups[name] for t in members(child, groups)] if name in groups else [name]
    )


def new_results(
    run: SavedRun, tasks: Mapping[str, Task], records: Mapping[str, list[Record]], index: Index
) -> dict[str, Any]:
    """The saved description of the run, with the scores of these tasks and of whole groups."""
    collected = {}
    for name, task in tasks.items():
        task.eval_docs[:] = [record.doc for record in records[name]]
        raw_metrics = {(RECORD, "none"): records[name]}
        collected[name] = {"task": task, "raw_metrics": raw_metrics, "logged_samples": []}
    groups = _groups(run.results.get("group_subtasks", {}), tasks, index)
    scores = evaluator_utils._process_results(collected, groups)._to_eval_results()
    results: dict[str, Any] = {
        key: value for key, value in run.results.items() if key != "groups"
    } | scores
    for name in run.results.get("groups", {}).keys() & groups.keys() - {*scores.get("groups", ())}:
        logger.warning("The group %s has no score. Name its folder with --include_path.", name)
    for key in ("n-shot", "task_hashes"):
        results[key] = {k: v for k, v in run.results.get(key, {}).items() if k in scores["results"]}
    for name, sizes in results["n-samples"].items():
        saved = run.results.get("n-samples", {}).get(name, sizes)
        sizes["original"] = saved["original"]
    return results


def _groups(children: Children, tasks: Mapping[str, Task], index: Index) -> dict[str, Group]:
    groups = {}
    for name in children:
        if set(members(name, children)) <= tasks.keys():
            config = installed_config(name, index)
            kept = config.keys() & {"group_alias", "aggregate_metric_list", "metadata"}
            groups[name] = Group.from_config({"group": name} | {key: config[key] for key in kept})
    for name, group in groups.items():
        for child in children[name]:
            group.add(groups[child] if child in groups else tasks[child])
    return groups
