"""Stored files: their names, and writes that survive a crash, a full disk and a second run."""

import errno
import hashlib
import json
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

CONFIGS = (Path(__file__).parent / "configs").resolve()
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# Its input ends when the process that wrote it does.
_CALL_AT_END_OF_INPUT = "import pickle, sys; pickle.loads(sys.stdin.buffer.read())()"
_SECONDS_FOR_WORKERS_TO_END = 1


def digest(*parts: Any) -> str:
    """What stores and grids file a result under, so it must never change."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """A scratch path to write to. It takes the place of `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    try:
        yield scratch
        flushed_size(scratch)
        scratch.replace(path)
    except OSError as error:
        if error.errno in NO_ROOM and error.filename in (None, str(scratch)):
            error.filename = str(path)
        raise
    finally:
        scratch.unlink(missing_ok=True)


def write_together(texts: Mapping[Path, str]) -> None:
    """All are on the disk before any is put in place, so a failure leaves no mix of old and new."""
    with ExitStack() as watch, ExitStack() as writes:
        for path, text in texts.items():
            scratch = writes.enter_context(atomic_path(path))
            watch.enter_context(if_killed(partial(scratch.unlink, missing_ok=True)))
            scratch.write_text(text, encoding="utf-8", errors="replace", newline="")
            flushed_size(scratch)


def flushed_size(path: Path) -> int:
    """Nothing may vouch for a file before the file has reached the disk."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())
    return path.stat().st_size


@contextmanager
def taking_turns(lock_path: Path, rival: str) -> Iterator[None]:
    """Waits for the run that holds the lock. The system lifts it when its holder dies."""
    from filelock import FileLock, Timeout

    lock_path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(lock_path)
    try:
        held = lock.acquire(timeout=0)
    except Timeout:
        print(f"{rival}. Waiting for it to end.", file=sys.stderr)
        held = lock.acquire(poll_interval=0.5)
    with held:
        yield


@contextmanager
def if_killed(clean_up: Callable[[], object]) -> Iterator[None]:
    """Another process calls `clean_up` if this one dies within the block, even by `kill -9`."""
    with subprocess.Popen(
        [sys.executable, "-P", "-c", _CALL_AT_END_OF_INPUT],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as watcher:
        try:
            assert watcher.stdin
            watcher.stdin.write(pickle.dumps(clean_up))
            yield
        finally:
            watcher.kill()


@contextmanager
def temporary_folder(prefix: str) -> Iterator[Path]:
    """It is removed however this process ends."""
    folder = tempfile.TemporaryDirectory(prefix=prefix)
    with if_killed(partial(_remove_abandoned, folder.name)), folder:
        yield Path(folder.name)


def _remove_abandoned(folder: str) -> None:
    time.sleep(_SECONDS_FOR_WORKERS_TO_END)  # one may still add a file
    shutil.rmtree(folder, ignore_errors=True)
