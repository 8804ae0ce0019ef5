"""Read a results file of the harness: a `Run` for each task and each group in it."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from pydantic import BaseModel, Field, StrictInt, ValidationError

from lm_eval_reasoning.contracts.record import LOSSES, split_round
from lm_eval_reasoning.runs.grid.manifest import ManifestCell
from lm_eval_reasoning.scorers.estimates import Estimate

if TYPE_CHECKING:
    from lm_eval_reasoning.runs.report.samples import Row

STAMP = re.compile(r"\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d(\.\d+)?$")
NO_FILTER = "none"
_NUMBER = (float, int)
# What --predict_only reports in place of a score.
_NOT_METRICS = {"alias", "name", "sample_len", "sample_count", "samples", "bypass"}
# Our models add these to any task. In our own tasks, every whole number is a count.
_COUNTS = {*LOSSES, "nothing_retrieved"}


class Metric(NamedTuple):
    name: str
    filter: str = NO_FILTER

    def __str__(self) -> str:
        return self.name if self.filter == NO_FILTER else f"{self.name}, {self.filter}"


@dataclass(eq=False)
class Run:
    """One model on one task, or on a group of tasks."""

    path: Path
    task: str
    # The whole results file.
    saved: dict[str, Any]
    scores: dict[Metric, Estimate]
    # Of documents that a reader must know about, such as `unscored`. They are not ranked.
    counts: dict[str, int]
    # A group's tasks.
    members: list[Run] = field(default_factory=list)
    # The entry of grid.json that it belongs to.
    cell: ManifestCell | None = None
    # By filter. Empty without a sample log.
    rows: dict[str, list[Row]] = field(default_factory=dict)

    def entry(self, table: str) -> Any:
        """This task's part of one of the file's tables, such as `versions`."""
        return (self.saved.get(table) or {}).get(self.task)

    @property
    def tasks(self) -> list[Run]:
        return self.members or [self]

    @property
    def config(self) -> dict[str, Any]:
        return self.saved.get("config") or {}

    @property
    def task_config(self) -> dict[str, Any]:
        return self.entry("configs") or {}

    @property
    def metadata(self) -> dict[str, Any]:
        found = self.task_config.get("metadata")
        return found if isinstance(found, dict) else {}

    @property
    def family(self) -> str | None:
        """None for a task that is not ours."""
        metadata = self.tasks[0].metadata
        return metadata.get("family") if "data_files" in metadata else None

    @property
    def options(self) -> dict[str, Any]:
        return self.tasks[0].metadata.get("options", {}) if self.family else {}

    @property
    def stamp(self) -> str:
        found = STAMP.search(self.path.stem)
        return found[0] if found else ""

    @property
    def log_path(self) -> Path:
        return self.path.with_name(f"samples_{self.task}_{self.stamp}.jsonl")

    @property
    def size(self) -> int | None:
        """The number of documents, if known."""
        if self.rows:
            return max(map(len, self.rows.values()))
        scored = (self.entry("n-samples") or {}).get("effective")
        return None if scored is None else int(scored) + self.counts.get("unscored", 0)

    def definition(self, metric: str) -> dict[str, Any]:
        listed = self.tasks[0].task_config.get("metric_list") or ()
        name, _ = split_round(metric)
        return next((entry for entry in listed if entry.get("metric") == name), {})

    def higher_is_better(self, metric: str) -> bool | None:
        stated = (run.entry("higher_is_better") or {} for run in (*self.tasks, self))
        default = self.definition(metric).get("higher_is_better")
        found = next((own[metric] for own in stated if metric in own), default)
        return found if isinstance(found, bool) else None


def prominence(
    run: Run, metric: Metric, higher_is_better: bool | None, systems: int = 1
) -> tuple[int, ...]:
    """The first metric with the greatest is a task's headline. `systems` is how many have it."""
    is_official = bool(run.family) and metric.name == "f1"
    return higher_is_better is not None, systems, is_official, higher_is_better is True


class _TaskConfig(BaseModel):
    metric_list: list[dict[str, Any]] | None = None
    generation_kwargs: dict[str, Any] | None = None
    dataset_kwargs: dict[str, Any] | None = None


class _ResultsFile(BaseModel):
    """As much of its shape as we rely on. Older releases of the harness save less."""

    results: dict[str, dict[str, Any]] = Field(min_length=1)
    config: dict[str, Any] | None = None
    configs: dict[str, _TaskConfig] | None = None
    group_subtasks: dict[str, list[str]] | None = None
    higher_is_better: dict[str, dict[str, Any] | None] | None = None
    versions: dict[str, Any] | None = None
    shots: dict[str, Any] | None = Field(None, alias="n-shot")
    sizes: dict[str, dict[str, StrictInt]] | None = Field(None, alias="n-samples")


def read_runs(path: Path) -> list[Run]:
    """Raises ValueError for a file that is cut off or of another kind."""
    saved = json.loads(path.read_bytes())
    try:
        table = _ResultsFile.model_validate(saved).results
    except ValidationError:
        raise ValueError("it is no results file of the harness") from None
    runs = {task: Run(path, task, saved, {}, {}) for task in table}
    children = saved.get("group_subtasks") or {}
    for run in runs.values():
        run.members = [runs[name] for name in _leaves(run.task, children) if name in runs]
        _read_scores(run, table[run.task])
    # A group that only lists its tasks has nothing to show.
    return [run for run in runs.values() if run.scores or not run.members]


def _leaves(group: str, children: Mapping[str, list[str]]) -> Iterator[str]:
    for child in children.get(group) or ():
        yield from _leaves(child, children) if children.get(child) else [child]


def _read_scores(run: Run, row: Mapping[str, Any]) -> None:
    for key, value in row.items():
        name, comma, filter_name = key.partition(",")
        if name in _NOT_METRICS or name.endswith("_stderr") or not isinstance(value, _NUMBER):
            continue
        stderr = row.get(f"{name}_stderr{comma}{filter_name}")
        if (run.family or name in _COUNTS) and isinstance(value, int) and not is_number(stderr):
            run.counts[name] = value
        elif not is_number(value):
            run.counts[f"{name} not finite"] = 1
        else:
            estimate = Estimate(float(value), stderr if is_number(stderr) else None)
            run.scores[Metric(name, filter_name or NO_FILTER)] = estimate


def is_number(value: Any) -> bool:
    return isinstance(value, _NUMBER) and math.isfinite(value)
