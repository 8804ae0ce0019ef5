"""What `batch` prints: the plan, and a first look at the scores."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from lm_eval_reasoning.runs.columns import aligned
from lm_eval_reasoning.runs.grid.folders import results_file
from lm_eval_reasoning.runs.grid.manifest import ManifestCell
from lm_eval_reasoning.runs.grid.plan import Plan
from lm_eval_reasoning.runs.report.comparable import warnings_about
from lm_eval_reasoning.runs.report.results import Run, prominence, read_runs

_MOST_SCORES = 40
_PLANNED = {"done": "done", "pending": "to run", "failed": "cannot run"}


def plan_lines(plan: Plan) -> Iterator[str]:
    rows = [[*_names(cell), _PLANNED[cell.status]] for cell in plan.listed.values()]
    yield from aligned([["Model", "Seed", "Task", "Status"], *rows])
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
        rows = [_score_row(cell, output) for cell in cells]
        yield from aligned([["Model", "Seed", "Task", "Metric", "Value"], *rows])
    yield from _failures(plan)
    yield f"\n{sum(cell.status == 'done' for cell in cells)} of {len(cells)} cells are done."


def _names(cell: ManifestCell) -> list[str]:
    return [cell.name, "" if cell.seed is None else str(cell.seed), cell.task]


def _score_row(cell: ManifestCell, output: Path) -> list[str]:
    """With the metric that the report ranks by."""
    path = results_file(output / cell.folder)
    runs = {run.task: run for run in read_runs(path)} if path else {}
    if not ((run := runs.get(cell.task)) and run.scores):
        return [*_names(cell), "", cell.status]
    metric = max(run.scores, key=lambda m: prominence(run, m, run.higher_is_better(m.name)))
    name, seed, _ = _names(cell)
    return [name, seed, _marked_task(run), str(metric), f"{run.scores[metric].value:.4f}"]


def _marked_task(run: Run) -> str:
    marks = warnings_about(run)
    return f"{run.task} ({', '.join(marks)})" if marks else run.task


def _failures(plan: Plan) -> Iterator[str]:
    labels = defaultdict(list)
    for folder, cell in plan.listed.items():
        if cell.error:
            labels[cell.error].append(plan.cells[folder].label)
    for error, (first, *others) in labels.items():
        yield f"\nFailed: {first}{f', and {len(others)} more' if others else ''}\n  {error}"
