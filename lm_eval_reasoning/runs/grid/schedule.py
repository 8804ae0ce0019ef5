"""The steps of a job, on whichever workers there are."""

from collections.abc import Callable, Iterable
from contextlib import closing
from typing import Any, Protocol

from lm_eval_reasoning.runs.grid.work import Cell, Job, Report
from lm_eval_reasoning.runs.grid.worker import Reply


class Crew(Protocol):
    """The workers of one model."""

    def call(self, step: str, *arguments: Any) -> Reply:
        """Run a step on a free worker. The loss of that worker is an error like any other."""

    def map(self, work: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
        """As many at a time as there are workers."""

    def close(self) -> None: ...


def run_job(
    job: Job, hire: Callable[[int], Crew], report: Report, shard_size: int | None = None
) -> None:
    """`hire` makes a crew of so many workers."""
    if job.training:
        # In a worker of its own, whose memory is free again when the model is evaluated.
        with closing(hire(1)) as crew:
            error = crew.call("train", job.training).error
        if error:
            for cell in job.cells:
                report(cell, f"Training failed: {error}")
            return
    with closing(hire(job.resources.workers)) as crew:
        crew.map(lambda cell: report(cell, _run_cell(cell, crew, shard_size)), job.cells)


def _run_cell(cell: Cell, crew: Crew, size: int | None) -> str | None:
    counted = crew.call("count_shards", cell, size) if size else Reply(1)
    if counted.error or counted.value == 1:
        return counted.error or crew.call("evaluate", cell).error
    shards = crew.map(lambda n: crew.call("evaluate_shard", cell, size, n), range(counted.value))
    if errors := [shard.error for shard in shards if shard.error]:
        return str(errors[0])
    return crew.call("merge", cell, [shard.value for shard in shards]).error
