"""Let our tasks, and groups of them, compute their own table rows."""

from dataclasses import replace
from functools import wraps
from itertools import chain
from typing import Any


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
        if not hasattr(task, "table_row"):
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


def _completed(group: Any, rows: dict[str, Any], collected: dict[str, Any]) -> Any:
    """Fills in the group's row, and returns the group as the results are to show it."""
    from lm_eval.config.group import AggMetricConfig

    tasks, row = group.get_all_tasks(), rows[group.name]
    ours = [task for task in tasks if hasattr(task, "table_row")]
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
