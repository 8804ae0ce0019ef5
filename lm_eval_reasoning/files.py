"""Writes that survive a crash, a full disk and a second run."""

import errno
import os
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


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
