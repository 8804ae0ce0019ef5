"""Let our tasks, and groups of them, compute their own table rows."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import wraps
from itertools import chain
from typing import Any

from lm_eval_reasoning.contracts.record import at_round, split_round
from lm_eval_reasoning.plugin.selection import is_our_task


def patch(evaluator_utils: Any) -> None:
    """The harness aggregates one metric at a time, and gives only plain means an error.

    Cluster minima, clustered errors and metrics that may be undefined need all records at once.
    Its groups average the metrics that their YAML lists, but the names of maj@k depend on K, and a
    perplexity per byte is no average.
    """
    stock_task = evaluator_utils._compute_task_aggregations
    stock_results = evaluator_utils._process_results

    @wraps(stock_task)
    def aggregate(task: Any, raw_metrics: Any, *args: Any, **kwargs: Any) -> Any:
        if hasattr(task, "is_debated"):
            return _by_round(lambda raw: stock_task(task, raw, *args, **kwargs), raw_metrics)
        if not is_our_task(task):
            return stock_task(task, raw_metrics, *args, **kwargs)
        (records,) = raw_metrics.values()
        # A group weighs each task by this count.
        return task.table_row(records), sum(record.verdict.error is None for record in records)

    @wraps(stock_results)
    def process_results(eval_results_acc: Any, *args: Any, **kwargs: Any) -> Any:
        results = stock_results(eval_results_acc, *args, **kwargs)
        results.groups = {
            name: _completed(group, results.metrics, eval_results_acc)
            for name, group in results.groups.items()
        }
        return results

    evaluator_utils._compute_task_aggregations = aggregate
    evaluator_utils._process_results = process_results


def add_counts(row: dict[str, Any], counts: Mapping[str, int]) -> None:
    """Put those above 0 in a task's row of the results."""
    for name, count in counts.items():
        if count:
            row |= {f"{name},none": count, f"{name}_stderr,none": "N/A"}


def _by_round(aggregate: Any, raw_metrics: Any) -> Any:
    """Each round of a debate under the metrics' plain names, by which the harness knows them."""
    rounds: dict[int | None, dict[Any, Any]] = defaultdict(dict)
    for (name, pipeline), values in raw_metrics.items():
        metric, number = split_round(name)
        rounds[number][metric, pipeline] = values
    row, size = aggregate(rounds.pop(None, {}))
    for number, raw in rounds.items():
        own = dict(row) if number == len(rounds) else aggregate(raw)[0]
        row |= {
            f"{at_round(metric, number or 0)}{suffix},{pipeline}": own[
                f"{metric}{suffix},{pipeline}"
            ]
            for metric, pipeline in raw
            for suffix in ("", "_stderr")
        }
    return row, size


def _add_rounds(group: Any, rows: dict[str, Any]) -> None:
    """A group averages each round of the metrics that it lists."""
    keys = {key for task in group.get_all_tasks() for key in rows.get(task.task_name, ())}
    named = {split_round(key.partition(",")[0]) for key in keys}
    by_round = [
        replace(listed, metric=at_round(metric, number))
        for listed in group.aggregate_metric_list or ()
        for metric, number in sorted(pair for pair in named if pair[1])
        if metric == listed.metric and number
    ]
    if by_round:
        listed = [*group.aggregate_metric_list, *by_round]
        rows[group.name] = replace(group, aggregate_metric_list=listed).aggregate(rows)


def _completed(group: Any, rows: dict[str, Any], collected: dict[str, Any]) -> Any:
    """Fills in the group's row, and returns the group as the results are to show it."""
    from lm_eval.config.group import AggMetricConfig

    _add_rounds(group, rows)
    tasks, row = group.get_all_tasks(), rows[group.name]
    ours = [task for task in tasks if is_our_task(task)]
    if any(task.options.data == "sample" for task in ours):
        row["alias"] += " (sample)"
    elif any(task.options.data_file for task in ours):
        row["alias"] += " (own data)"
    if not _pools(group, tasks):
        return group
    members = [rows[task.task_name] for task in tasks]
    by_task = [_records(collected[task.task_name]) for task in tasks]
    records = chain.from_iterable(by_task)
    # Ids start afresh in each task, and the standard error takes equal ids for one document.
    pooled = tasks[0].table_row([replace(r, doc_id=place) for place, r in enumerate(records)])
    # A metric such as maj@16 is left out where some member drew fewer samples.
    partial = {
        f"{metric}{suffix},none"
        for metric in _metrics_of_only_some(by_task)
        for suffix in ("", "_stderr")
    }
    rows[group.name] = {
        "name": group.name,
        "alias": row["alias"],
        "sample_len": sum(member["sample_len"] for member in members),
        **{key: value for key, value in pooled.items() if key not in partial},
    }
    # The harness prints a group in its table of groups only if it lists a metric.
    return replace(group, aggregate_metric_list=[AggMetricConfig(metric="pooled")])


def _pools(group: Any, tasks: list[Any]) -> bool:
    kinds = {type(task) for task in tasks}
    by_size = all(metric.weight_by_size for metric in group.aggregate_metric_list or ())
    return len(kinds) == 1 and by_size and getattr(tasks[0], "pools_documents", False)


def _records(collected: dict[str, Any]) -> list[Any]:
    (records,) = collected["raw_metrics"].values()
    return list(records)


def _metrics_of_only_some(by_task: list[list[Any]]) -> set[str]:
    named = [{name for r in records for name in r.verdict.metrics} for records in by_task]
    named = [names for names in named if names]
    return set().union(*named) - set.intersection(*named) if named else set()
