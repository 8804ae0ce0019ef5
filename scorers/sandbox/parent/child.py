"""The life of one forked child: confine itself, run the program, report."""

import math
import os
import random
import resource
import signal
import socket
import sys
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import NoReturn

from . import kernel, landlock, limits, seccomp
from .values import as_text

REPORTED_ERROR_LENGTH = 300


class Child:
    """All that can be worked out before the fork, where it is paid for once."""

    def __init__(
        self, channel: socket.socket, rules: int, timeout: float, evaluate: str | None
    ) -> None:
        self._channel = channel
        self._rules = rules
        self._filter = seccomp.Filter()
        self._null = os.open(os.devnull, os.O_WRONLY)
        self._expression = compile(evaluate or "None", "<answer>", "eval")
        loaded = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        wanted = {
            resource.RLIMIT_AS: loaded + limits.MEMORY_BYTES,
            resource.RLIMIT_FSIZE: limits.FILE_BYTES,
            resource.RLIMIT_NOFILE: limits.OPEN_FILES,
            resource.RLIMIT_CPU: math.ceil(limits.wall_seconds(timeout)),
            resource.RLIMIT_CORE: 1,  # unlike 0, this also stops dumps to a crash handler
        }
        self._limits = []
        for kind, limit in wanted.items():
            hard = resource.getrlimit(kind)[1]
            possible = limit if hard == resource.RLIM_INFINITY else min(limit, hard)
            self._limits.append((kind, (possible, possible)))

    def run(self, source: int, stdout: int, report: int) -> NoReturn:
        write, leave = os.write, os._exit  # the program may replace these
        try:
            program = os.pread(source, os.fstat(source).st_size, 0)
            try:
                self._confine(stdout)
            except OSError as error:
                self._channel.send(f"!{error}".encode())
                raise
            for descriptor in (source, stdout, self._rules, self._null, self._channel.detach()):
                os.close(descriptor)
            write(report, self._execute(program).encode(errors="replace"))
        finally:
            leave(0)

    def _confine(self, stdout: int) -> None:
        kernel.call("prctl", kernel.PR_SET_PDEATHSIG, signal.SIGKILL)
        os.dup2(stdout, 1)
        os.dup2(self._null, 2)
        for kind, limit in self._limits:
            resource.setrlimit(kind, limit)
        landlock.apply(self._rules)
        self._filter.apply()

    def _execute(self, program: bytes) -> str:
        """The report: status, error and any value, separated by NUL."""
        random.seed(0)
        main = sys.modules["__main__"] = ModuleType("__main__")
        stdout = sys.stdout
        failure: BaseException | None = None
        value = []
        try:
            text = program.decode(errors="surrogatepass").removeprefix("\ufeff")
            exec(compile(text, "program.py", "exec"), vars(main))
        except SystemExit as error:
            failure = error if error.code else None
        except BaseException as error:
            failure = error
        try:
            result = eval(self._expression, vars(main))
            value = [] if result is None else [as_text(result)]
        except BaseException as error:
            failure = failure or error
        if isinstance(failure, MemoryError):
            failure.__traceback__ = None
            vars(main).clear()
        with suppress(ValueError, OSError):  # the program closed it
            stdout.flush()
        if failure is None:
            return "\0".join(["ok", "", *value])
        status = "memory" if isinstance(failure, MemoryError) else "error"
        message = f"{type(failure).__name__}: {failure}".replace("\0", "")
        return "\0".join([status, message[:REPORTED_ERROR_LENGTH], *value])
