"""Run what is missing of a grid, and keep its manifest up to date."""

import json
import shutil
import sys
import threading
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.files import atomic_path, taking_turns
from lm_eval_reasoning.runs.grid.folders import publishing, remove_abandoned, results_file
from lm_eval_reasoning.runs.grid.local import LocalCrew
from lm_eval_reasoning.runs.grid.manifest import Manifest, read_manifest, write_manifest
from lm_eval_reasoning.runs.grid.plan import Plan, Planner
from lm_eval_reasoning.runs.grid.spec import Grid
from lm_eval_reasoning.runs.grid.variants import Layer, variants_of
from lm_eval_reasoning.runs.grid.work import PRIVATE, Cell, Context, Harness, Job, Report

_MEMORY = Path(PRIVATE, "memory.json")
_MEMORY_FORMAT = 1

Executor = Callable[[list[Job], Context, Report], None]


def check_grid(grid: Grid, flags: Layer, harness: Harness, output: Path) -> Plan:
    """The plan, with nothing written."""
    return _prepare(grid, flags, harness, output, _recall(output))[0]


def run_grid(grid: Grid, flags: Layer, harness: Harness, output: Path, execute: Executor) -> Plan:
    with taking_turns(output / PRIVATE / "lock", f"Another batch is running in {output}"):
        read_manifest(output)  # refuses the folder of a later release
        remove_abandoned(output)
        memory = _recall(output)
        plan, context, copies = _prepare(grid, flags, harness, output, memory)
        with atomic_path(output / _MEMORY) as scratch:
            scratch.write_text(json.dumps(memory))
        for folder, original in copies.items():
            with publishing(output, folder) as scratch:
                shutil.copytree(original, scratch, dirs_exist_ok=True)
        progress = _Progress(plan, output)
        try:
            if jobs := plan.pending_jobs():
                execute(jobs, context, progress.report)
        finally:
            progress.save()
    return plan


def _prepare(
    grid: Grid, flags: Layer, harness: Harness, output: Path, memory: dict[str, Any]
) -> tuple[Plan, Context, dict[str, Path]]:
    """Also returns the cells that are done under another name, with their folders."""
    planner = Planner(variants_of(grid, flags), harness, output, memory)
    context = Context(harness, output, keys=planner.keys)
    with closing(LocalCrew(context)) as crew:

        def ask(step: str, *arguments: Any) -> Any:
            reply = crew.call(step, *arguments)
            if reply.error:
                raise UserError(reply.error)
            return reply.value

        plan = planner.plan(grid.include_path, lambda new: ask("resolve", new, grid.include_path))
        folders = (file.parent for file in output.glob("*/*/results_*.json"))
        finished = {folder.name: folder for folder in folders if results_file(folder)}
        copies = {}
        for folder, listed in plan.listed.items():
            if original := finished.get(Path(folder).name):
                listed.status = "done"
                if not results_file(output / folder):
                    copies[folder] = original
        if jobs := plan.pending_jobs():
            for folder, error in ask("check", jobs).items():
                plan.listed[folder].status, plan.listed[folder].error = "failed", error
    return plan, context, copies


def _recall(output: Path) -> dict[str, Any]:
    """Files' hashes and tasks' names from earlier runs. All of it can be worked out again."""
    try:
        memory: dict[str, Any] = json.loads((output / _MEMORY).read_bytes())
    except OSError, ValueError:
        memory = {}
    return memory if memory.get("format") == _MEMORY_FORMAT else {"format": _MEMORY_FORMAT}


class _Progress:
    def __init__(self, plan: Plan, output: Path) -> None:
        self._plan, self._output = plan, output
        self._began, self._lock = time.monotonic(), threading.RLock()
        statuses = [listed.status for listed in plan.listed.values()]
        self._ended = len(statuses) - statuses.count("pending")
        self.save()
        for folder, listed in plan.listed.items():
            if listed.error:
                print(f"{plan.cells[folder].label} cannot run: {listed.error}", file=sys.stderr)
        print(
            f"{len(statuses)} cells: {statuses.count('done')} done before, "
            f"{statuses.count('pending')} to run.",
            file=sys.stderr,
        )

    def report(self, cell: Cell, error: str | None) -> None:
        with self._lock:
            listed = self._plan.listed[cell.folder]
            listed.status, listed.error = "failed" if error else "done", error
            self._ended += 1
            print(
                f"[{self._ended}/{len(self._plan.cells)}, {time.monotonic() - self._began:.0f} s] "
                f"{cell.label}: {f'failed: {error}' if error else 'done'}",
                file=sys.stderr,
            )
            self.save()

    def save(self) -> None:
        with self._lock:
            try:
                write_manifest(self._output, Manifest(cells=list(self._plan.listed.values())))
            except OSError as error:
                raise UserError(
                    f"Cannot write in {self._output}: {error.strerror}. Finished work is kept, "
                    "and the same command goes on from there."
                ) from None
