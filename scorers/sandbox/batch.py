"""Spread a batch of programs over the cores."""

import math
import os
import selectors
import socket
import sys
from collections import defaultdict, deque
from collections.abc import Generator, Iterable
from contextlib import closing, nullcontext, suppress

from tqdm import tqdm

from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.scorers.cores import usable_cores
from lm_eval_reasoning.scorers.sandbox.launch import WarmParents
from lm_eval_reasoning.scorers.sandbox.parent.limits import FILE_BYTES
from lm_eval_reasoning.scorers.sandbox.result import ProgramResult, read_result


def run_programs(
    programs: Iterable[str],
    timeout: float = 5.0,
    *,
    evaluate: str | None = None,
    parents: WarmParents | None = None,
) -> list[ProgramResult]:
    """Run each program confined, for at most `timeout` seconds, and return the results in order.

    `evaluate` is an expression, such as `solution()`. It is evaluated in each program's globals
    when the program has ended, even by an exception, and its text becomes the result's `value`.
    Without `parents`, the batch starts its own and stops them.
    """
    if isinstance(programs, str):
        raise UserError("run_programs takes a list of programs. Pass [program] to run one.")
    if not 0 < timeout < math.inf:
        raise UserError(f"The time limit must be a positive number of seconds, not {timeout}.")
    if sys.platform != "linux":
        raise _refusal(f"it needs Linux, and this is {sys.platform}")
    programs = list(programs)
    distinct = dict.fromkeys(programs)
    by_preload = defaultdict(list)
    for program in distinct:
        by_preload[_preload(program)].append(program)
    results = {}
    with (
        nullcontext(parents) if parents else closing(WarmParents()) as warm,
        tqdm(total=len(distinct), desc="Running programs", delay=2) as progress,
    ):
        for preload, group in by_preload.items():
            with closing(_run_group(warm, group, preload, timeout, evaluate)) as finished:
                for program, result in finished:
                    results[program] = result
                    progress.update()
    return [results[program] for program in programs]


def require_sandbox(parents: WarmParents | None = None) -> None:
    """Raise `UserError` unless this machine can confine programs. Call it before generating."""
    (result,) = run_programs(["import csv, zlib"], parents=parents)
    if result.status != "ok":
        raise _refusal(f"a trial program failed with '{result.error or result.status}'")


def _refusal(cause: str) -> UserError:
    return UserError(
        f"Model-written programs cannot be confined on this machine: {cause}. "
        "Generate here with `--predict_only --output_path DIR`, then run "
        "`lm-eval-reasoning rescore DIR` on Linux 5.13 or later with Landlock enabled."
    )


def _preload(program: str) -> str:
    """The lightest parent that suits the program, as a bigger one takes longer to fork."""
    return next((name for name in ("scipy", "numpy", "sympy") if name in program), "plain")


class _Job:
    """A program and its output, in files that only we and that program ever read."""

    def __init__(self, program: str) -> None:
        from lm_eval_reasoning.scorers.sandbox.parent.kernel import memory_file

        self.program = program
        self.files = source, _, _ = [memory_file() for _ in ("source", "stdout", "report")]
        os.pwrite(source, program.encode(errors="surrogatepass"), 0)

    def result(self, ending: str) -> ProgramResult:
        stdout, report = (
            os.pread(file, min(os.fstat(file).st_size, FILE_BYTES), 0) for file in self.files[1:]
        )
        return read_result(ending, stdout, report)

    def close(self) -> None:
        while self.files:
            os.close(self.files.pop())


def _run_group(
    parents: WarmParents, programs: list[str], preload: str, timeout: float, evaluate: str | None
) -> Generator[tuple[str, ProgramResult]]:
    waiting = deque(programs)
    running: dict[socket.socket, _Job] = {}
    descriptors_allow = os.sysconf("SC_OPEN_MAX") // 8
    count = min(usable_cores(), len(programs), descriptors_allow)
    with (
        parents.supervisors(count, preload, timeout, evaluate) as channels,
        selectors.DefaultSelector() as selector,
    ):
        for channel in channels:
            selector.register(channel, selectors.EVENT_READ, channel)
        try:
            while waiting or running:
                for key, _ in selector.select():
                    channel = key.data
                    ending = _receive(channel)
                    job = running.pop(channel, None)
                    if waiting:
                        running[channel] = _Job(waiting.popleft())
                        with suppress(BrokenPipeError):  # the next _receive says why
                            socket.send_fds(channel, [b"run"], running[channel].files)
                    if job:
                        with closing(job):
                            yield job.program, job.result(ending)
        finally:
            for job in running.values():
                job.close()


def _receive(channel: socket.socket) -> str:
    """A supervisor says "ready" once, and then how each program ended."""
    message = ""
    with suppress(ConnectionResetError):
        message = channel.recv(4096).decode()
    if message.startswith("!"):
        raise _refusal(message[1:])
    if not message:
        raise RuntimeError("The sandbox was stopped from outside before its programs had run.")
    return message
