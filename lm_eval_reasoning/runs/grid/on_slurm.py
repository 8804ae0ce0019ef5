"""A Slurm job for each model, through submitit."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
import uuid
from dataclasses import dataclass, replace
from math import ceil
from pathlib import Path
from typing import Any
from unittest.mock import patch

from lm_eval_reasoning.errors import MissingExtraError, UserError
from lm_eval_reasoning.files import atomic_path
from lm_eval_reasoning.runs.grid.folders import results_file, slug
from lm_eval_reasoning.runs.grid.inputs import digest
from lm_eval_reasoning.runs.grid.local import run_here
from lm_eval_reasoning.runs.grid.work import Cell, Context, Job, Report
from lm_eval_reasoning.runs.keys import sealed, unsealed

try:
    import submitit
except ImportError:
    raise MissingExtraError("--slurm", "slurm") from None

# submitit saves a job's arguments in a file, so keys travel in the job's environment.
_KEYS_VARIABLE = "LM_EVAL_REASONING_KEYS"
_DEFAULT_MINUTES = 240
_MAX_REQUEUES = 10
_SECONDS_BETWEEN_LOOKS = 1
_SECONDS_BETWEEN_SQUEUES = 30


@dataclass
class _Submission:
    """What runs in the allocation. Run again, it goes on where it stopped."""

    sealed_job: dict[str, Any]
    context: Context
    # The errors of its cells, by folder.
    failures: Path

    def __call__(self) -> None:
        keys = tuple(json.loads(os.environ.get(_KEYS_VARIABLE, "[]")))
        job = Job.model_validate(unsealed(self.sealed_job, keys))
        job.cells = [c for c in job.cells if not results_file(self.context.output / c.folder)]
        errors = {}

        def report(cell: Cell, error: str | None) -> None:
            print(f"{cell.label}: {error or 'done'}", flush=True)
            if error:
                errors[cell.folder] = error
                with atomic_path(self.failures) as scratch:
                    scratch.write_text(json.dumps(errors))

        if job.cells:
            run_here([job], replace(self.context, keys=keys), report)

    def checkpoint(self) -> Any:
        """submitit calls this to requeue a job that is preempted or out of time."""
        return submitit.helpers.DelayedSubmission(self)


def run_on_slurm(
    options: dict[str, Any], jobs: list[Job], context: Context, report: Report
) -> None:
    folder = context.output / "slurm"
    watched: list[_Watched] = []
    try:
        for job in jobs:
            submission = _Submission(
                sealed(job.model_dump(mode="json"), context.keys),
                replace(context, keys=()),
                folder / f"{uuid.uuid4().hex}.json",
            )
            executor = executor_for(job, options, folder)
            try:
                with patch.dict(os.environ, {_KEYS_VARIABLE: json.dumps(context.keys)}):
                    handle = executor.submit(submission)
            except submitit.core.utils.FailedJobError as error:
                for cell in job.cells:
                    report(cell, f"Slurm refused the job: {str(error).strip()}")
                continue
            watched.append(_Watched(handle, submission, list(job.cells)))
            print(f"{job.name}: job {handle.job_id}, log {handle.paths.stdout}", file=sys.stderr)
        _follow(watched, report)
    except KeyboardInterrupt:
        for own in watched:
            if own.left:
                own.handle.cancel(check=False)
        raise


def executor_for(job: Job, options: dict[str, Any], folder: Path) -> Any:
    if not shutil.which("sbatch"):
        raise UserError("--slurm needs sbatch, which is not here. Run this on a login node.")
    given = {str(name).lstrip("-").replace("_", "-"): value for name, value in options.items()}
    setup = given.pop("setup", None)
    executor = submitit.SlurmExecutor(folder, max_num_timeout=_MAX_REQUEUES)
    executor.update_parameters(
        # A job of an earlier command may still be at work. The new one then waits for it.
        job_name=f"{slug(job.name)[:40]}-{digest(str(folder), job.key)[:6]}",
        dependency="singleton",
        time=minutes(given.pop("time", _DEFAULT_MINUTES)),
        cpus_per_task=job.resources.cpus,
        gpus_per_node=ceil(job.resources.gpus or 0) or None,
        stderr_to_stdout=True,
        setup=[setup] if isinstance(setup, str) else setup,
        additional_parameters={k: v for k, v in given.items() if v is not None and v is not False},
    )
    return executor


def minutes(limit: Any) -> int:
    """One of sbatch's ways to write a time."""
    found = re.fullmatch(r"(?:(\d+)-)?(\d+)(?::(\d+))?(?::(\d+))?", str(limit))
    if not found:
        raise UserError(f"slurm's time {limit} must be minutes, HH:MM:SS or DAYS-HH:MM:SS.")
    days, first, second, third = (int(part or 0) for part in found.groups())
    if found[1] or found[4]:
        return (24 * days + first) * 60 + second + ceil(third / 60)
    return first + ceil(second / 60)


@dataclass
class _Watched:
    handle: Any
    submission: _Submission
    left: list[Cell]


def _follow(watched: list[_Watched], report: Report) -> None:
    """Reads the shared folder often, and asks the controller seldom."""
    last_asked = time.monotonic()
    while waiting := [own for own in watched if own.left]:
        time.sleep(_SECONDS_BETWEEN_LOOKS)
        queue = None
        if time.monotonic() - last_asked > _SECONDS_BETWEEN_SQUEUES:
            queue, last_asked = queued(), time.monotonic()
        for own in waiting:
            is_gone = queue is not None and own.handle.job_id not in queue
            _collect(own, is_gone or own.handle.paths.result_pickle.exists(), report)


def queued() -> list[str] | None:
    """This user's jobs. submitit would ask `sacct`, which a cluster without accounting lacks."""
    command = ["squeue", "--all", "--noheader", "--format=%i", f"--user={os.getuid()}"]
    asked = subprocess.run(command, capture_output=True, text=True)
    return None if asked.returncode else asked.stdout.split()


def _collect(own: _Watched, has_ended: bool, report: Report) -> None:
    failures, output = own.submission.failures, own.submission.context.output
    errors = json.loads(failures.read_text()) if failures.exists() else {}
    ended = f"Slurm job {own.handle.job_id} ended early. Its log is {own.handle.paths.stdout}."
    for cell in list(own.left):
        if results_file(output / cell.folder):
            report(cell, None)
        elif cell.folder in errors or has_ended:
            report(cell, errors.get(cell.folder, ended))
        else:
            continue
        own.left.remove(cell)
