"""Workers on this machine: one process at a time, so that a crash costs one cell."""

import multiprocessing
import os
import shutil
import signal
import sys
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from typing import Any

from tqdm import tqdm

from lm_eval_reasoning.runs.grid.schedule import run_job
from lm_eval_reasoning.runs.grid.work import Context, Job, Report
from lm_eval_reasoning.runs.grid.worker import Reply, Worker
from lm_eval_reasoning.runs.processes import starting_workers, when_parent_ends

_SECONDS_TO_EXIT = 10


def run_here(jobs: list[Job], context: Context, report: Report) -> None:
    for job in jobs:
        run_job(job, lambda _: LocalCrew(context), report)


class LocalCrew:
    """One worker, started when it is first needed."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._process: Any = None

    def call(self, step: str, *arguments: Any) -> Reply:
        try:
            if self._process is None:
                self._start()
            self._pipe.send((step, *arguments))
            # A child of the worker may keep the pipe open.
            if self._pipe not in wait([self._pipe, self._process.sentinel]):
                raise EOFError
            reply: Reply = self._pipe.recv()
        except EOFError, ConnectionError:
            return Reply(error=_why_lost(self._stop(_SECONDS_TO_EXIT)))
        except BaseException:
            self._stop(0)
            raise
        if reply.spent:
            self.close()
        return reply

    def map(self, work: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
        return list(map(work, items))

    def close(self) -> None:
        self._stop(_SECONDS_TO_EXIT)

    def _start(self) -> None:
        processes = multiprocessing.get_context("forkserver")
        if not _has_accelerator():
            # Imported once, where each worker would take ten seconds over them.
            processes.set_forkserver_preload([__name__, *self._context.harness.imports])
        from multiprocessing import forkserver

        with starting_workers():
            forkserver.ensure_running()
        self._pipe, far_end = processes.Pipe()
        # The server's own environment and streams are those of the moment when it started.
        with far_end, Connection(os.dup(2)) as stderr:
            arguments = (far_end, stderr, dict(os.environ), self._context)
            process = processes.Process(target=_serve, args=arguments)
            process.start()
        self._process = process

    def _stop(self, seconds: float) -> int | None:
        """End the worker and all that it started. Returns its exit code."""
        process, self._process = self._process, None
        if process is None:
            return None
        try:
            self._pipe.close()
            process.join(seconds)
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.kill()
            process.join()
        return int(process.exitcode)


def _has_accelerator() -> bool:
    """An import may touch its driver, which then does not survive a fork."""
    return sys.platform != "linux" or any(map(shutil.which, ("nvidia-smi", "rocm-smi", "xpu-smi")))


def _why_lost(code: int | None) -> str:
    if code is None or code >= 0:
        return f"The model's process ended with status {code}."
    hint = " The system does that when memory runs out." if -code == signal.SIGKILL else ""
    return f"The model's process was ended by {signal.Signals(-code).name}.{hint}"


def _serve(
    pipe: Connection, stderr: Connection, environment: dict[str, str], context: Context
) -> None:
    # Ctrl-C then reaches only the parent, which ends this whole group.
    os.setpgid(0, 0)
    os.environ.clear()
    os.environ.update(environment)
    for stream in (1, 2):  # standard output is for the table
        os.dup2(stderr.fileno(), stream)
    when_parent_ends(lambda: os.killpg(0, signal.SIGKILL))
    # Its own lock is a semaphore, which Python reports as leaked when a worker is killed.
    tqdm.set_lock(threading.RLock())
    worker = Worker(context)
    with suppress(EOFError, BrokenPipeError):
        while True:
            pipe.send(worker.call(*pipe.recv()))
