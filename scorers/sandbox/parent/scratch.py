"""Watch and empty the folder that a program writes to."""

import os
import tempfile
from pathlib import Path

from .limits import SCRATCH_ENTRIES


def is_overfull(scratch: str) -> bool:
    entries = 0
    for _, folders, files in os.walk(scratch):
        entries += len(folders) + len(files)
        if entries > SCRATCH_ENTRIES:
            return True
    return False


def empty(scratch: str) -> None:
    """Lift nested folders to the top, as `shutil.rmtree` fails on a thousand levels."""
    while entries := list(Path(scratch).iterdir()):
        for entry in entries:
            if not entry.is_dir():
                entry.unlink()
                continue
            for inner in list(entry.iterdir()):
                if inner.is_dir():
                    inner.replace(tempfile.mkdtemp(dir=scratch))
                else:
                    inner.unlink()
            entry.rmdir()
