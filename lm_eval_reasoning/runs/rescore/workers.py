"""Scoring the lines of a sample log a batch at a time, here or on every core."""

import json
import multiprocessing
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import replace
from typing import Any, NamedTuple

from lm_eval_reasoning.contracts.record import Exchange, Record, Verdict
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.runs.processes import join_pool
from lm_eval_reasoning.runs.rescore.saved import Line
from lm_eval_reasoning.runs.rescore.tasks import Recipe, Task
from lm_eval_reasoning.tasks.voting import VotingTask


class Batch(NamedTuple):
    lines: list[Line]
    # For each line, the verdict that an interrupted run has already found, or None.
    known: list[Verdict | None]


class Scored(NamedTuple):
    log: bytes
    records: list[Record]


def parse_line(line: Line) -> tuple[dict[str, Any], Record]:
    try:
        row = json.loads(line.text)
        return row, Record.from_log(row)
    except UserError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise UserError(
            f"{line.place} is no row of one of our sample logs: {error!r}. "
            "The file may have been cut off or edited."
        ) from None


def score_batch(task: Task, batch: Batch) -> Scored:
    rows, records = zip(*map(parse_line, batch.lines), strict=True)
    for record, verdict in zip(records, batch.known, strict=True):
        record.verdict = verdict or Verdict()
    if new := [record for record, known in zip(records, batch.known, strict=True) if not known]:
        task.judge(new)
    pairs = zip(rows, records, strict=True)
    log = "".join(json.dumps(_new_row(task, *pair)) + "\n" for pair in pairs)
    # A vote's summary reads no samples, and they are nearly all of a large log.
    kept = map(_without_samples, records) if isinstance(task, VotingTask) else records
    return Scored(log.encode(), list(kept))


def _new_row(task: Task, row: dict[str, Any], record: Record) -> dict[str, Any]:
    unchanged = {key: value for key, value in row.items() if key not in row["metrics"]}
    return unchanged | task.log_fields(record) | {"resps": row["resps"]}


def _without_samples(record: Record) -> Record:
    return replace(record, exchanges=[Exchange(trace, []) for trace, _ in record.exchanges])


class Workers:
    """Processes that start on first use and serve every task of a run."""

    def __init__(self, recipes: Mapping[str, Recipe], count: int) -> None:
        self.count = count
        # Python's default would import the harness again in each worker.
        processes = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
        self._pool = ProcessPoolExecutor(count, processes, initializer=_start, initargs=(recipes,))

    def score(self, name: str, batches: Iterable[Batch]) -> Iterator[Scored]:
        """In order, and reading only a little ahead."""
        waiting: deque[Future[Scored]] = deque()
        try:
            for batch in batches:
                waiting.append(self._pool.submit(_score_in_worker, name, batch))
                if len(waiting) > 4 * self.count:
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()
        except BrokenProcessPool:
            raise UserError(
                "A scoring process was killed, perhaps for lack of memory. "
                "The same command resumes, and --workers 1 needs the least."
            ) from None

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)


_recipes: dict[str, Recipe] = {}
_tasks: dict[str, Task] = {}


def _start(recipes: Mapping[str, Recipe]) -> None:
    _recipes.update(recipes)
    join_pool()


def _score_in_worker(name: str, batch: Batch) -> Scored:
    if name not in _tasks:
        _tasks[name] = _recipes[name].build()
    return score_batch(_tasks[name], batch)
