"""What `batch` prints: the plan, and a first look at the scores."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from lm_eval_reasoning.runs.grid.folders import results_file
from lm_eval_reasoning.runs.grid.manifest import ManifestCell
from lm_eval_reasoning.runs.grid.plan import Plan

_MOST_SCORES = 40
_PLANNED = {"done": "done", "pending": "to run", "failed": "cannot run"}


def plan_lines(plan: Plan) -> Iterator[str]:
    yield from _table(
        ["Model", "Seed", "Task", "Status"],
        [[*_names(cell), _PLANNED[cell.status]] for cell in plan.listed.values()],
    )
    yield from _failures(plan)
    jobs = plan.pending_jobs()
    trainings = {job.training.folder for job in jobs if job.training}
    yield (
        f"\nCells to run: {sum(len(job.cells) for job in jobs)} of {len(plan.cells)}. "
        f"Models to load: {len(jobs)}. Trainings: {len(trainings)}."
    )


def score_lines(plan: Plan, output: Path) -> Iterator[str]:
    cells = list(plan.listed.values())
    if len(cells) <= _MOST_SCORES:
        rows = [[*_names(cell), *_first_score(cell, output)] for cell in cells]
        yield from _table(["Model", "Seed", "Task", "First metric", "Value"], rows)
    yield from _failures(plan)
    yield f"\n{sum(cell.status == 'done' for cell in cells)} of {len(cells)} cells are done."


def _names(cell: ManifestCell) -> list[str]:
    return [cell.name, "" if cell.seed is None else str(cell.seed), cell.task]


def _first_score(cell: ManifestCell, output: Path) -> list[str]:
    if not (path := results_file(output / cell.folder)):
        return ["", cell.status]
    row = json.loads(path.read_bytes())["results"].get(cell.task, {})
    for key, value in row.items():
        if "," in key and isinstance(value, int | float) and not key.startswith("bypass,"):
            return [key.removesuffix(",none"), f"{value:.4f}"]
    return ["", cell.status]


def _failures(plan: Plan) -> Iterator[str]:
    labels = defaultdict(list)
    for folder, cell in plan.listed.items():
        if cell.error:
            labels[cell.error].append(plan.cells[folder].label)
    for error, (first, *others) in labels.items():
        yield f"\nFailed: {first}{f', and {len(others)} more' if others else ''}\n  {error}"


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """Without the columns that are empty."""
    columns = [column for column in zip(header, *rows, strict=True) if any(column[1:])]
    widths = [max(map(len, column)) for column in columns]
    for row in zip(*columns, strict=True):
        yield "  ".join(map(str.ljust, row, widths)).rstrip()
