"""Run one reader on the single fact, the gold facts and retrieved facts, in one pass."""

import json
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

import psutil

from lm_eval_reasoning.contracts.run import run_with
from lm_eval_reasoning.engines.store import Store
from lm_eval_reasoning.engines.types import Settings
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.runs.blame.log import ALL_GOLD, SINGLE, Condition, save_run, save_samples
from lm_eval_reasoning.scorers.qa import answer_metrics

# Builds the task afresh, with these options on top of the user's.
TaskLoader = Callable[[dict[str, Any]], Any]
GOLD_FACT_TYPES = {"complete": "gold_facts", "published": "published_gold_facts"}
_METRICS = {
    "answer": tuple(answer_metrics("", "")),
    "choose": ("acc", "acc_sum"),
    "rank": ("acc", "acc_sum"),
    "predict": ("hits@1", "hits@5"),
}


@dataclass
class Plan:
    """A task for each condition, and where in it the rows that all conditions have are."""

    task_name: str
    gold: str
    tasks: dict[Condition, Any]
    places: dict[Condition, list[int]]
    rows_left_out: int


def plan(load: TaskLoader, ks: Sequence[int], gold: str, limit: int | None = None) -> Plan:
    """Loads the data and no model."""
    given = load({})
    if not hasattr(given.options, "fact_type"):
        raise UserError(
            f"{given.name} has no gold facts to compare a retriever with. blame takes the "
            "EntailmentBank tasks, also with your own rows as data_file."
        )
    if given.options.fact_type != "facts":
        raise UserError("blame sets fact_type itself. Remove it, and choose with --gold.")
    fact_types = {"single": "single_fact", "gold": GOLD_FACT_TYPES[gold], "retrieved": "facts"}
    try:
        tasks = {ALL_GOLD: load({"fact_type": fact_types["gold"]})}
    except UserError:
        raise UserError(
            f"blame needs rows with {fact_types['gold']}, and this data of {given.name} has none. "
            "Use entailmentbank_qa or entailmentbank_lm, or add gold_facts to your rows."
        ) from None
    # Masked sentences have no single fact, and a user's rows may have none. The report says so.
    with suppress(UserError):
        tasks = {SINGLE: load({"fact_type": fact_types["single"]}), **tasks}
    for k in sorted(set(ks)):
        for condition in (Condition("gold", k), Condition("retrieved", k)):
            tasks[condition] = load({"fact_type": fact_types[condition.pool]})
    places = _common_places(tasks)
    if not places[ALL_GOLD]:
        raise UserError(f"No row of {given.name} has both gold_facts and a hypothesis. Add them.")
    for condition, task in tasks.items():
        task.name = task.config.task = f"{given.name}_{condition.name}"
    left_out = len(given.eval_docs) - len(places[ALL_GOLD])
    return Plan(given.name, gold, tasks, {c: own[:limit] for c, own in places.items()}, left_out)


def _common_places(tasks: Mapping[Condition, Any]) -> dict[Condition, list[int]]:
    """A task drops the rows that lack its pool, and keeps the others in order."""
    keys = {c: [json.dumps(doc) for doc in task.eval_docs] for c, task in tasks.items()}
    common = set.intersection(*map(set, keys.values()))
    return {c: [place for place, key in enumerate(own) if key in common] for c, own in keys.items()}


def check_metric(planned: Plan, metric: str | None) -> None:
    known = _METRICS[planned.tasks[ALL_GOLD].request_kind]
    if metric and metric not in known:
        raise UserError(f"--metric for {planned.task_name} is one of {', '.join(known)}.")


def run(planned: Plan, load_model: Callable[[], Any], folder: Path, **settings: Any) -> bool:
    """Save the sample logs in `folder`. False on the ranks that leave that to the first.

    `settings` go to the harness's `simple_evaluate`. All conditions are tasks of one evaluation,
    so each pool is ranked once, and the engine sees every repeated prompt in one call.
    """
    from lm_eval.evaluator import simple_evaluate

    _check_settings(planned.tasks[ALL_GOLD], settings)
    store = Store(folder / "generations.sqlite").path
    model = load_model()
    model.depth.by_task = {task.name: c.k or sys.maxsize for c, task in planned.tasks.items()}
    with run_with(store=store), _reading_time(model) as reading:
        results = simple_evaluate(
            model,
            tasks=list(planned.tasks.values()),
            samples={planned.tasks[c].name: places for c, places in planned.places.items()},
            bootstrap_iters=0,
            **settings,
        )
    if not results:
        return False
    samples = {c: results["samples"][task.name] for c, task in planned.tasks.items()}
    save_samples(folder, samples)
    process = psutil.Process()
    facts = {
        "task": planned.task_name,
        "gold": planned.gold,
        "rows": len(planned.places[ALL_GOLD]),
        "rows_left_out": planned.rows_left_out,
        "config": {name: value for name, value in results["config"].items() if name != "k"},
        "task_config": results["configs"][planned.tasks[ALL_GOLD].name],
        "chat_template": bool(settings.get("apply_chat_template")),
        "system_instruction": settings.get("system_instruction"),
        "seconds": {
            "wall": time.time() - process.create_time(),
            "cpu": time.process_time(),
            **reading,
        },
    }
    save_run(folder, samples, facts)
    return True


def _check_settings(task: Any, settings: Mapping[str, Any]) -> None:
    if task.config.num_fewshot != 0:
        task.load_exemplars(settings.get("num_fewshot") or 0)
    if task.OUTPUT_TYPE == "generate_until":
        Settings.from_kwargs(task.config.generation_kwargs | (settings.get("gen_kwargs") or {}))


@contextmanager
def _reading_time(model: Any) -> Iterator[dict[str, float]]:
    """The time that the model takes to answer, less the time of its retriever."""
    seconds = {"reader_wall": 0.0, "reader_cpu": 0.0}

    def timed(method: Callable[..., Any], sign: int) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            wall, cpu = time.perf_counter(), time.process_time()
            result = method(*args, **kwargs)
            seconds["reader_wall"] += sign * (time.perf_counter() - wall)
            seconds["reader_cpu"] += sign * (time.process_time() - cpu)
            return result

        return call

    signs = {"generate_until": 1, "loglikelihood": 1, "prepare": -1}
    methods: dict[str, Any] = {name: timed(getattr(model, name), signs[name]) for name in signs}
    with patch.multiple(model, **methods):
        yield seconds
