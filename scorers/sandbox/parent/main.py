"""The warm parent: prepare what every program starts from, then fork supervisors on request."""

import gc
import json
import os
import signal
import site
import socket
import sys
import tempfile
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from . import kernel, landlock, scratch
from .child import Child
from .supervisor import supervise
from .warm import warm_up

MESSAGE_BYTES = 1 << 18  # more than one message on a socket can hold


def main() -> None:
    settings = json.loads(sys.argv[2])
    libraries = [*sys.path, *settings["readable"]]
    sys.path += settings["import_path"]
    _prepare_interpreter(settings["preload"])
    control = socket.socket(fileno=settings["control"])
    with suppress(ConnectionError, KeyboardInterrupt):
        while True:
            # Each message brings one supervisor's channel, or asks us to wait for all of them.
            message, descriptors, *_ = socket.recv_fds(control, MESSAGE_BYTES, 1)
            if not descriptors:
                _wait_for_supervisors()
                control.send(b"done")  # fails once the caller has gone
                continue
            with socket.socket(fileno=descriptors[0]) as channel:
                if os.fork() == 0:
                    control.close()
                    _serve_and_exit(channel, libraries, settings | json.loads(message))
    _wait_for_supervisors()
    os._exit(0)  # unloading SymPy takes longer than many programs do


def _wait_for_supervisors() -> None:
    with suppress(ChildProcessError):
        while True:
            os.wait()


def _serve_and_exit(
    channel: socket.socket, libraries: list[str], settings: dict[str, Any]
) -> NoReturn:
    try:
        _serve(channel, libraries, settings)
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(0)


def _prepare_interpreter(preload: str) -> None:
    gc.disable()
    os.environ.clear()
    os.umask(0o077)
    sys.argv = ["program.py"]
    site.setquit()
    sys.set_int_max_str_digits(0)  # counting the digits of 2**20000 is fair arithmetic
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    for number in (signal.SIGXFSZ, signal.SIGCHLD):
        signal.signal(number, signal.SIG_DFL)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it cleans up
    with suppress(OSError):  # short of memory, the kernel should kill a program, not the model
        Path("/proc/self/oom_score_adj").write_text("1000")
    warm_up(preload)
    sys.dont_write_bytecode = True
    gc.freeze()  # a collection would copy every page of the libraries into the child
    gc.enable()


def _serve(channel: socket.socket, libraries: list[str], settings: dict[str, Any]) -> None:
    timeout = settings["timeout"]
    folder = tempfile.mkdtemp(prefix="lm-eval-program-", dir=settings["temp_folder"])
    try:
        with suppress(ConnectionError, KeyboardInterrupt):
            try:
                os.chdir(folder)
                tempfile.tempdir = folder
                kernel.drop_privileges()
                rules = landlock.ruleset(libraries, folder)
                child = Child(channel, rules, timeout, settings["evaluate"])
            except OSError as error:
                channel.send(f"!{error}".encode())
            else:
                supervise(channel, child, folder, timeout)
    finally:
        scratch.empty(folder)
        Path(folder).rmdir()
