"""A Slurm job for each model, through submitit."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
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
# Slurm signals a job's processes one by one, so a worker may die before we hear why.
_SECONDS_FOR_A_SIGNAL = 0.5
_REFUSED_OPTIONS = {
    "array": "batch submits a job for each model",
    "clusters": "batch follows the jobs of this cluster only",
}


@dataclass
class _Submission:
    """What runs in the allocation. Run again, it goes on where it stopped."""

    sealed_job: dict[str, Any]
    key_count: int
    context: Context
    # The errors of its cells, by folder.
    failures: Path

    def __call__(self) -> None:
        signal.signal(signal.SIGTERM, _wait_for_slurm)
        keys = tuple(json.loads(os.environ.get(_KEYS_VARIABLE, "[]")))
        job = Job.model_validate(unsealed(self.sealed_job, keys))
        errors, output = self.errors(), self.context.output
        job.cells = [
            c for c in job.cells if not (c.folder in errors or results_file(output / c.folder))
        ]

        def report(cell: Cell, error: str | None) -> None:
            if error:
                time.sleep(_SECONDS_FOR_A_SIGNAL)
                errors[cell.folder] = error
                with atomic_path(self.failures) as scratch:
                    scratch.write_text(json.dumps(errors))
            print(f"{cell.label}: {error or 'done'}", flush=True)

        if len(keys) < self.key_count:
            for cell in job.cells:
                report(cell, "Slurm did not pass on its keys. Set export: ALL under slurm.")
        elif job.cells:
            run_here([job], replace(self.context, keys=keys), report)

    def errors(self) -> dict[str, str]:
        return dict(json.loads(self.failures.read_text())) if self.failures.exists() else {}

    def checkpoint(self) -> Any:
        """submitit calls this to requeue a job that is preempted or out of time."""
        return submitit.helpers.DelayedSubmission(self)


def _wait_for_slurm(*_: object) -> None:
    """SIGTERM has ended the worker too. submitit ignores it, and so would let that cell fail.

    Slurm now either kills the job, to cancel or requeue it, or sends the signal for `checkpoint`.
    """
    os.write(2, b"This job is being stopped. Waiting for Slurm.\n")
    while True:
        time.sleep(_SECONDS_BETWEEN_LOOKS)


def run_on_slurm(
    options: dict[str, Any], jobs: list[Job], context: Context, report: Report
) -> None:
    folder = context.output / "slurm"
    watched: list[_Watched] = []
    try:
        for job in jobs:
            submission = _Submission(
                sealed(job.model_dump(mode="json"), context.keys),
                len(context.keys),
                replace(context, keys=()),
                folder / f"{uuid.uuid4().hex}.json",
            )
            executor = executor_for(job, options, folder)
            try:
                with _environment_for_jobs(context.keys):
                    handle = executor.submit(submission)
            except submitit.core.utils.FailedJobError as error:
                for cell in job.cells:
                    report(cell, f"Slurm refused the job: {str(error).strip()}")
                continue
            # Job numbers repeat, as on another cluster. This one's result would end the watch.
            handle.paths.result_pickle.unlink(missing_ok=True)
            watched.append(_Watched(handle, submission, list(job.cells)))
            print(f"{job.name}: job {handle.job_id}, log {handle.paths.stdout}", file=sys.stderr)
        _follow(watched, report)
    except KeyboardInterrupt:
        for own in watched:
            if own.left:
                own.handle.cancel(check=False)
        raise


@contextmanager
def _environment_for_jobs(keys: tuple[str, ...]) -> Iterator[None]:
    """From inside an allocation, its variables would reach the new job's `srun` as options."""
    with patch.dict(os.environ, {_KEYS_VARIABLE: json.dumps(keys)}):
        for name in list(os.environ) if "SLURM_JOB_ID" in os.environ else ():
            # submitit's `clean_env` would also drop SLURM_CONF and the user's SBATCH_ settings.
            if name.startswith("SLURM_") and not name.startswith("SLURM_CONF"):
                del os.environ[name]
        yield


def executor_for(job: Job, options: dict[str, Any], folder: Path) -> Any:
    if not shutil.which("sbatch"):
        raise UserError("--slurm needs sbatch, which is not here. Run this on a login node.")
    given = {
        str(name).lstrip("-").replace("_", "-"): value
        for name, value in options.items()
        if value is not None and value is not False
    }
    _check(given, folder)
    setup, name = given.pop("setup", None), str(given.pop("job-name", job.name))
    cpus = job.resources.cpus or given.get("cpus-per-task")
    executor = submitit.SlurmExecutor(folder, max_num_timeout=_MAX_REQUEUES)
    executor.update_parameters(
        # A job of an earlier command may still be at work. The new one then waits for it.
        job_name=f"{slug(name)[:40]}-{digest(str(folder), job.key)[:6]}",
        dependency=",".join(filter(None, ["singleton", given.pop("dependency", None)])),
        time=minutes(given.pop("time", _DEFAULT_MINUTES)),
        cpus_per_task=cpus,
        gpus_per_node=ceil(job.resources.gpus or 0) or None,
        stderr_to_stdout=True,
        setup=[setup] if isinstance(setup, str) else setup,
        # Each further task would run every cell again. Some releases of srun forget the CPUs.
        srun_args=["--nodes=1", "--ntasks=1", *([f"--cpus-per-task={cpus}"] if cpus else [])],
        # A cluster may requeue only the jobs that ask for it.
        additional_parameters=given if "no-requeue" in given else {"requeue": True} | given,
    )
    return executor


def _check(options: dict[str, Any], folder: Path) -> None:
    for name in options.keys() & _REFUSED_OPTIONS:
        raise UserError(f"Remove slurm's {name}: {_REFUSED_OPTIONS[name]}.")
    stop = submitit.JobEnvironment.USR_SIG
    if not str(options.get("signal", stop)).removeprefix("SIG").startswith(stop):
        raise UserError(f"slurm's signal must be {stop}@SECONDS, on which a job requeues itself.")
    if found := re.search(r"%\d*[%AaJjNnstux]", str(folder)):
        raise UserError(f"Slurm would replace {found[0]} in {folder}. Name another --output_path.")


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
    errors, output = own.submission.errors(), own.submission.context.output
    ended = f"Slurm job {own.handle.job_id} ended early. Its log is {own.handle.paths.stdout}."
    for cell in list(own.left):
        if results_file(output / cell.folder):
            report(cell, None)
        elif cell.folder in errors or has_ended:
            report(cell, errors.get(cell.folder, ended))
        else:
            continue
        own.left.remove(cell)
