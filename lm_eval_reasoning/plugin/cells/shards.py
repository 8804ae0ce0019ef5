"""Evaluate part of a cell's documents, and join the parts as if they had run together."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from itertools import islice
from operator import itemgetter
from typing import Any
from unittest.mock import patch

from lm_eval import evaluator, evaluator_utils
from lm_eval.evaluator_utils import get_sample_size

from lm_eval_reasoning.contracts.record import LOSSES
from lm_eval_reasoning.plugin.aggregation import add_counts
from lm_eval_reasoning.plugin.selection import is_our_task
from lm_eval_reasoning.runs.grid.spec import Settings

# The numbers of its documents in each task.
Shard = dict[str, set[int]]


@dataclass
class Part:
    """What one shard found."""

    # The harness's results, with its sample log.
    results: dict[str, Any] = field(default_factory=dict)
    # By task and by metric and filter, each document's number and value.
    values: dict[str, dict[tuple[str, str], list[tuple[int, Any]]]] = field(default_factory=dict)


def split(tasks: dict[str, Any], limit: float | None, size: int) -> list[Shard]:
    """Shards of about `size` documents, in order. No cluster is cut."""
    shards: list[Shard] = []
    count = size
    for name, task in tasks.items():
        clusters = defaultdict(list)
        for number, doc in enumerate(islice(task.eval_docs, get_sample_size(task, limit))):
            cluster = task.cluster(doc) if is_our_task(task) else None
            clusters[(None, number) if cluster is None else (cluster,)].append(number)
        for members in clusters.values():
            if count >= size:
                shards.append(defaultdict(set))
                count = 0
            shards[-1][name].update(members)
            count += len(members)
    return shards


def can_split(task: Any, settings: Settings) -> bool:
    """An upstream task's samples depend on which documents are drawn together."""
    if is_our_task(task) or task.get_config("output_type") != "generate_until":
        return True
    asked = (task.get_config("generation_kwargs") or {}) | settings.gen_kwargs
    return not (asked.get("do_sample") or asked.get("temperature") or settings.model == "debate")


@contextmanager
def only_shard(size: int, number: int) -> Iterator[Part]:
    """Within the block, `simple_evaluate` runs one shard, and the part gets its raw values."""
    whole, aggregate, part = evaluator.evaluate, evaluator._process_results, Part()

    def evaluate(**arguments: Any) -> Any:
        every_task = arguments["task_dict"]["tasks"]
        shard = split(every_task, arguments["limit"], size)[number]
        tasks = {name: every_task[name] for name in shard}
        with ExitStack() as stack:
            for name, task in tasks.items():
                stack.enter_context(_restricted(task, shard[name]))
            return whole(**arguments | {"task_dict": {"tasks": tasks}, "bootstrap_iters": 0})

    def keep_values(collected: dict[str, Any], *args: Any) -> Any:
        for name, own in collected.items():
            part.values[name] = defaultdict(list)
            values = part.values[name]
            for row in own["logged_samples"]:
                for metric in row["metrics"]:
                    values[metric, row["filter"]].append((row["doc_id"], row[metric]))
        return aggregate(collected, *args)

    with patch.multiple(evaluator, evaluate=evaluate, _process_results=keep_values):
        yield part


def _restricted(task: Any, numbers: set[int]) -> Any:
    """The harness's own `samples` would number the documents afresh and draw other exemplars."""
    every_doc, build = task.doc_iterator, task.build_all_requests

    def own_docs(**settings: Any) -> Iterator[tuple[int, Any]]:
        return ((number, doc) for number, doc in every_doc(**settings) if number in numbers)

    def build_own(**settings: Any) -> None:
        # Exemplars come from one random sequence, so the other documents must have their turn.
        docs: Callable[..., Any] = every_doc if task.get_config("num_fewshot") else own_docs
        with patch.object(task, "doc_iterator", docs):
            build(**settings)
        task._instances = [request for request in task.instances if request.doc_id in numbers]

    return patch.multiple(task, doc_iterator=own_docs, build_all_requests=build_own)


def merged(parts: list[Part], loaded: dict[str, Any]) -> dict[str, Any]:
    """The results of the whole cell. `loaded` holds its tasks and groups."""
    collected = {name: _collected(name, task, parts) for name, task in loaded["tasks"].items()}
    scores = evaluator_utils._process_results(collected, loaded["groups"])
    # These tasks were not set up for a run, as the shards' were.
    for part in parts:
        scores.configs |= part.results["configs"]
        scores.num_fewshot |= part.results["n-shot"]
    # With a corpus, an upstream task's row gains these counts after its metrics.
    for name, task in loaded["tasks"].items():
        rows = [part.results["results"].get(name, {}) for part in parts]
        if not is_our_task(task):
            counts = {loss: sum(row.get(f"{loss},none", 0) for row in rows) for loss in LOSSES}
            add_counts(scores.metrics[name], counts)
    return {**parts[0].results, **scores._to_eval_results(samples=scores.samples)}


def _collected(name: str, task: Any, parts: list[Part]) -> dict[str, Any]:
    own = [part for part in parts if name in part.values]
    numbered: dict[tuple[str, str], list[tuple[int, Any]]] = defaultdict(list)
    for part in own:
        for key, pairs in part.values[name].items():
            numbered[key] += pairs
    values = {
        key: [v for _, v in sorted(pairs, key=itemgetter(0))] for key, pairs in numbered.items()
    }
    rows = [row for part in own for row in part.results["samples"][name]]
    filters = list(dict.fromkeys(row["filter"] for row in rows))
    rows.sort(key=lambda row: (filters.index(row["filter"]), row["doc_id"]))
    return {"task": task, "raw_metrics": values, "logged_samples": rows}
