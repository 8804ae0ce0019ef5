"""Scoring a run's saved generations again, with no model."""

import json
import logging
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, dataclass, field
from datetime import datetime
from fnmatch import fnmatchcase
from functools import partial
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import xxhash
from more_itertools import constrained_batches, first, spy
from tqdm import tqdm

from lm_eval_reasoning.contracts.record import Record, Verdict
from lm_eval_reasoning.engines.store import Store
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.files import atomic_path, digest, if_killed, taking_turns
from lm_eval_reasoning.runs.rescore.fork import fork_run
from lm_eval_reasoning.runs.rescore.results import members, new_results
from lm_eval_reasoning.runs.rescore.saved import (
    DEFAULT_FOLDER,
    Line,
    SavedRun,
    SavedTask,
    find_results,
    harness_run,
    read_results,
)
from lm_eval_reasoning.runs.rescore.tasks import Index, Recipe, Task, check_option_names, recipe_for
from lm_eval_reasoning.runs.rescore.workers import Batch, Workers, parse_line, score_batch
from lm_eval_reasoning.scorers.cores import usable_cores

logger = logging.getLogger(__name__)

_RELEASE = version("lm-eval-reasoning")
_BATCH_BYTES = 2**20
_BATCH_LINES = 32


@dataclass(frozen=True)
class Rescoring:
    """What the user asks for."""

    path: Path
    output_path: Path | None = None
    # Names of tasks or groups, or wildcards. None of them stands for all.
    tasks: Sequence[str] = ()
    metadata: Mapping[str, Any] = field(default_factory=dict)
    limit: int | None = None
    workers: int | None = None
    confirm_run_unsafe_code: bool = False


class Rescored(NamedTuple):
    path: Path
    results: dict[str, Any]


def rescore(asked: Rescoring, index: Index, redacted: Callable[[Any], Any]) -> Rescored:
    """Write new results and sample logs. `redacted` hides the keys in what is saved."""
    path, only_task = find_results(asked.path)
    saved = read_results(path)
    run = harness_run(path, saved) if "configs" in saved else fork_run(path, saved, index)
    chosen = _chosen(run, [only_task] if only_task else asked.tasks)
    check_option_names(asked.metadata, chosen)
    recipes = {task.name: _recipe(task, asked, index) for task in chosen}
    tasks = {name: recipe.build() for name, recipe in recipes.items()}
    for built in tasks.values():
        built.check_allowed(asked.confirm_run_unsafe_code)
        built.check_ready()

    folder = asked.output_path or path.parent / DEFAULT_FOLDER
    time = datetime.now().isoformat(timespec="microseconds").replace(":", "-")
    target = folder / f"results_{time}.json"
    store = folder / f".{digest(path.name, asked.metadata)[:16]}.rescoring.sqlite"
    # A run that ends deletes the store, so two must not share it.
    turn = taking_turns(folder / ".rescore.lock", f"Another rescore is running in {folder}")
    tidy = if_killed(partial(_remove_unfinished, folder, time))
    # The stack puts every file in place at the end, and the results last.
    with turn, tidy, _until_success(store) as verdicts, ExitStack() as stack:
        scratch = stack.enter_context(atomic_path(target))
        workers = stack.enter_context(closing(Workers(recipes, asked.workers or usable_cores())))
        records = {}
        for task in chosen:
            log = stack.enter_context(atomic_path(folder / f"samples_{task.name}_{time}.jsonl"))
            scoring = _Scoring(task, tasks[task.name], recipes[task.name], verdicts, asked.limit)
            records[task.name] = scoring.write(log, workers)
        results = new_results(run, tasks, records, index)
        # A task may add to its metadata while it summarises.
        configs = {n: recipes[n].shown | {"metadata": t.config.metadata} for n, t in tasks.items()}
        results["configs"] = redacted(configs)
        results["rescored"] = {"from": str(path), "limit": asked.limit, "release": _RELEASE}
        if asked.limit:
            results["config"] = results.get("config", {}) | {"limit": asked.limit}
        scratch.write_text(json.dumps(results, indent=2), encoding="utf-8")
    return Rescored(target, results)


@contextmanager
def _until_success(path: Path) -> Iterator[Store]:
    yield Store(path)
    path.unlink(missing_ok=True)


def _chosen(run: SavedRun, patterns: Sequence[str]) -> list[SavedTask]:
    names = [task.name for task in run.tasks]
    groups = run.results.get("group_subtasks", {})
    if not names:
        raise UserError(f"{run.path} has no task that rescore can score: {', '.join(run.foreign)}.")
    if run.foreign and not patterns:
        logger.warning("Left out, since they are no tasks of ours: %s", ", ".join(run.foreign))
    wanted: set[str] = set()
    for pattern in patterns:
        matches = [name for name in (*names, *groups) if fnmatchcase(name, pattern)]
        if not (found := {task for name in matches for task in members(name, groups)} & {*names}):
            raise UserError(f"'{pattern}' is none of our tasks in this run: {', '.join(names)}.")
        wanted |= found
    return [task for task in run.tasks if task.name in wanted or not patterns]


def _recipe(saved: SavedTask, asked: Rescoring, index: Index) -> Recipe:
    if (line := first(saved.lines(), None)) is None:
        raise UserError(f"The sample log of {saved.name} is empty. Leave it out with --tasks.")
    return recipe_for(saved, parse_line(line)[1].doc, asked.metadata, index)


def _remove_unfinished(folder: Path, time: str) -> None:
    for scratch in folder.glob(f".*_{time}.*.partial"):
        scratch.unlink()


@dataclass
class _Scoring:
    """One task's pass over its log. Each verdict is stored as it comes, so that a run resumes."""

    saved: SavedTask
    task: Task
    recipe: Recipe
    verdicts: Store
    limit: int | None
    # The store's keys for each batch that is being scored, oldest first.
    _keys: deque[list[str]] = field(default_factory=deque)

    def write(self, log: Path, workers: Workers) -> list[Record]:
        opening, batches = spy(self._batches(), 2)
        if getattr(self.task, "scores_in_parallel", True) and workers.count > 1 and opening[1:]:
            results = workers.score(self.saved.name, batches)
        else:
            results = (score_batch(self.task, batch) for batch in batches)
        expected = min(self.saved.size, self.limit or self.saved.size)
        records: list[Record] = []
        with log.open("wb") as file, tqdm(desc=self.saved.name, total=expected, unit="doc") as bar:
            for scored in results:
                keyed = zip(self._keys.popleft(), scored.records, strict=True)
                self.verdicts.put(
                    {k: asdict(r.verdict) for k, r in keyed if r.verdict.error is None}
                )
                file.write(scored.log)
                records += scored.records
                bar.update(len(scored.records))
        self._check_whole(records, expected)
        return records

    def _batches(self) -> Iterator[Batch]:
        setup = digest(_RELEASE, self.recipe.shown)[:16]
        lines = islice(self.saved.lines(), self.limit)
        for batch in constrained_batches(lines, _BATCH_BYTES, _BATCH_LINES, _size, strict=False):
            keys = [f"{setup}/{xxhash.xxh3_128_hexdigest(line.text)}" for line in batch]
            known = self.verdicts.get(keys)
            self._keys.append(keys)
            yield Batch(list(batch), [Verdict(**known[k]) if k in known else None for k in keys])

    def _check_whole(self, records: Sequence[Record], expected: int) -> None:
        if len({record.doc_id for record in records}) < len(records):
            raise UserError(f"The sample log of {self.saved.name} holds a document twice.")
        if len(records) < expected:
            raise UserError(
                f"The sample log of {self.saved.name} has {len(records)} documents, and the run "
                f"had {self.saved.size}. To score those that are left, add --limit {len(records)}."
            )


def _size(line: Line) -> int:
    return len(line.text)
