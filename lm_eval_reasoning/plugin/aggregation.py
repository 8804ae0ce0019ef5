"""Let our tasks compute their own table rows."""

from functools import wraps
from typing import Any


def patch(evaluator_utils: Any) -> None:
    """The harness aggregates one metric at a time, and gives only plain means an error.

    Cluster minima, clustered errors and metrics that may be undefined need all records at once.
    """
    stock = evaluator_utils._compute_task_aggregations

    @wraps(stock)
    def aggregate(task: Any, raw_metrics: Any, *args: Any, **kwargs: Any) -> Any:
        if not hasattr(task, "table_row"):
            return stock(task, raw_metrics, *args, **kwargs)
        (records,) = raw_metrics.values()
        # A group weighs each task by this count.
        return task.table_row(records), sum(record.verdict.error is None for record in records)

    evaluator_utils._compute_task_aggregations = aggregate
