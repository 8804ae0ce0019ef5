"""Workers on a Ray cluster."""

import logging
import os
import queue
import re
import sys
import threading
from collections.abc import Callable, Iterable
from contextlib import redirect_stdout
from importlib.metadata import version
from math import ceil
from multiprocessing.pool import ThreadPool
from typing import Any

from lm_eval_reasoning import __version__
from lm_eval_reasoning.errors import MissingExtraError, UserError
from lm_eval_reasoning.runs.grid.manifest import MANIFEST
from lm_eval_reasoning.runs.grid.schedule import run_job
from lm_eval_reasoning.runs.grid.spec import RaySettings
from lm_eval_reasoning.runs.grid.work import Context, Job, Report
from lm_eval_reasoning.runs.grid.worker import Reply, Worker

# A thread that outlives the connection would otherwise start a cluster of its own.
os.environ.setdefault("RAY_ENABLE_AUTO_CONNECT", "0")
try:
    import ray
except ImportError:
    raise MissingExtraError("--ray", "ray") from None

logger = logging.getLogger(__name__)

# A node keeps its own value of each, if it has one.
_FORWARDED = ("ANTHROPIC_", "HF_TOKEN", "HF_HUB_OFFLINE", "LM_EVAL_", "LMEVAL_", "OPENAI_")
_SECONDS_BETWEEN_CHECKS = 30


def run_on_ray(
    address: str, settings: RaySettings, jobs: list[Job], context: Context, report: Report
) -> None:
    address = _head(address)
    try:
        ray.init(address, logging_level=logging.WARNING)
    except ConnectionError:
        raise UserError(
            f"No Ray cluster answers at '{address}'. Start one with `ray start --head`, or name "
            "its head as --ray HOST:PORT."
        ) from None
    ended = threading.Event()

    def run(job: Job) -> None:
        needs = _needs(job)
        run_job(
            job,
            lambda count: _Crew(count, needs, context, settings.retries, ended),
            lambda cell, error: None if ended.is_set() else report(cell, error),
            settings.shard_size,
        )

    try:
        _in_threads(run, jobs, len(jobs))
    finally:
        ended.set()
        ray.shutdown()


def _head(address: str) -> str:
    """Ray would start a cluster for `local`, and take any URL for the address of a Ray Client."""
    origin = "--ray"
    if address == "auto" and (named := os.environ.get("RAY_ADDRESS")):
        origin, address = "RAY_ADDRESS", named
    if address == "local":
        raise UserError("--ray joins a running cluster. To run on this machine, leave it out.")
    if not re.fullmatch(r"auto|[^/]+:\d+", address):
        raise UserError(
            f"{origin} is '{address}'. Run batch on a node of the cluster, and name its head as "
            "--ray HOST:PORT. That is the port of `ray start`, 6379 by default, and not that of "
            "the dashboard or of Ray Client."
        )
    return address


def _needs(job: Job) -> dict[str, float]:
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    settings, gpus, cpus = job.cells[0].settings, job.resources.gpus, job.resources.cpus or 1
    if gpus is None:
        is_served = "base_url" in settings.model_args or "completions" in settings.model
        wants_one = settings.device != "cpu" and not is_served
        gpus = int(wants_one and any(node.get("GPU") for node in nodes))
    gpus = ceil(gpus) if gpus > 1 else gpus  # Ray takes fractions only of a single GPU
    if not any(node.get("CPU", 0) >= cpus and node.get("GPU", 0) >= gpus for node in nodes):
        logger.warning("%s waits for a node with %g CPUs and %g GPUs.", job.name, cpus, gpus)
    return {"num_cpus": cpus, "num_gpus": gpus}


def _check_own_node() -> None:
    """Without it, Ray ends our workers and never answers a request for another."""
    own = ray.get_runtime_context().get_node_id()
    if not any(node["Alive"] and node["NodeID"] == own for node in ray.nodes()):
        raise UserError(
            "This machine has dropped out of the Ray cluster. Finished work is kept, and once "
            "it has joined again the same command goes on from there."
        )


def _in_threads(work: Callable[[Any], Any], items: Iterable[Any], count: int) -> list[Any]:
    # Unlike an executor's, these threads do not hold up an interrupted process.
    with ThreadPool(count) as pool:
        return pool.map(work, items, chunksize=1)


def _releases() -> str:
    return f"lm-eval-reasoning {__version__} and lm-eval {version('lm_eval')}"


class _Actor:
    def start(self, context: Context, environment: dict[str, str], releases: str) -> None:
        """Keys come as arguments, because Ray logs a runtime environment."""
        for name, value in environment.items():
            os.environ.setdefault(name, value)
        if not ray.get_gpu_ids():
            # Newer releases of Ray leave it every GPU, though they belong to other workers.
            os.environ["CUDA_VISIBLE_DEVICES"] = ""
        self._fault = _fault_of_node(context, releases)
        if not self._fault:
            self._worker = Worker(context)

    def call(self, step: str, *arguments: Any) -> Reply:
        if self._fault:
            return Reply(error=f"The node {os.uname().nodename} {self._fault}")
        with redirect_stdout(sys.stderr):  # Ray would print it amid the table
            return self._worker.call(step, *arguments)

    def answer(self) -> None:
        """Shows that it is alive."""


def _fault_of_node(context: Context, releases: str) -> str | None:
    if releases != _releases():
        return f"has {_releases()}, and this machine has {releases}. Install the same on both."
    if not ((context.output / MANIFEST).exists() and context.working_folder.exists()):
        return (
            "does not see the output folder and the working folder. Put both on a file system "
            "that all nodes share."
        )
    return None


def why_lost(error: Exception) -> str:
    """Ray's messages end with the cause, except this one, which ends with pages of advice."""
    if isinstance(error, ray.exceptions.OutOfMemoryError):
        return "Its node ran out of memory. Raise cpus, so that fewer workers share a node."
    return f"Ray says: {str(error).strip().splitlines()[-1]}"


class _Crew:
    """Steps go only to workers that have a place, so none waits behind one that never gets it."""

    def __init__(
        self,
        count: int,
        needs: dict[str, float],
        context: Context,
        retries: int,
        ended: threading.Event,
    ) -> None:
        self._count, self._context, self._retries, self._ended = count, context, retries, ended
        self._kind = ray.remote(**needs)(_Actor)
        self._free: queue.LifoQueue[Any] = queue.LifoQueue()
        self._hired: list[Any] = []
        for _ in range(count):
            self._hire()

    def call(self, step: str, *arguments: Any) -> Reply:
        for _ in range(1 + self._retries):
            actor, started = self._take()
            try:
                ray.get(started)
                reply: Reply = ray.get(actor.call.remote(step, *arguments))
            except ray.exceptions.RayError as error:
                if self._ended.is_set():
                    raise
                logger.warning("A worker was lost (%s). Starting another.", type(error).__name__)
                cause = why_lost(error)
                self._replace(actor)
                continue
            if reply.spent:
                self._replace(actor)
            else:
                self._free.put((actor, started))
            return reply
        return Reply(error=f"Its worker was lost {1 + self._retries} times. {cause}")

    def map(self, work: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
        return _in_threads(work, items, self._count)

    def close(self) -> None:
        for actor in () if self._ended.is_set() else self._hired:
            ray.kill(actor)

    def _take(self) -> tuple[Any, Any]:
        """A lost node takes its idle workers with it. They must not use up a step's retries."""
        while True:
            try:
                actor, started = self._free.get(timeout=_SECONDS_BETWEEN_CHECKS)
            except queue.Empty:
                _check_own_node()
                continue
            has_started = False
            try:
                ray.get(started)
                has_started = True
                ray.get(actor.answer.remote())
            except ray.exceptions.RayError:
                if has_started and not self._ended.is_set():
                    self._replace(actor)
                    continue
            return actor, started

    def _replace(self, actor: Any) -> None:
        ray.kill(actor)
        self._hire()

    def _hire(self) -> None:
        actor = self._kind.remote()
        self._hired.append(actor)
        environment = {k: v for k, v in os.environ.items() if k.startswith(_FORWARDED)}
        started = actor.start.remote(self._context, environment, _releases())
        # One that dies at once is offered too, so that the loss is counted.
        started.future().add_done_callback(lambda _: self._free.put((actor, started)))
