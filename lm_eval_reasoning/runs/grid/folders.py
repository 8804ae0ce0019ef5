"""A cell's folder is there whole, or not at all."""

import re
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lm_eval_reasoning.runs.grid.work import PRIVATE

_SCRATCH = Path(PRIVATE, "partial")
# A cluster's job may outlive the command that started it, and still be writing.
_ABANDONED_SECONDS = 3600


def slug(name: str) -> str:
    """A name that is safe as one part of a path."""
    return re.sub(r"[^\w=+.@-]+", "_", name).lstrip(".").encode()[:120].decode(errors="ignore")


def results_file(folder: Path) -> Path | None:
    """None also if it is cut off, as by a copy that did not finish."""
    return max(filter(_is_whole, folder.glob("results_*.json")), default=None)


def _is_whole(path: Path) -> bool:
    """The harness indents its JSON, so only the last brace begins a line."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 16))
        return file.read().rstrip().endswith(b"\n}")


@contextmanager
def publishing(output: Path, folder: str) -> Iterator[Path]:
    """A scratch folder to fill. It becomes `folder` only if the block succeeds."""
    scratch, target = output / _SCRATCH / uuid.uuid4().hex, output / folder
    scratch.mkdir(parents=True)
    try:
        yield scratch
        if not results_file(target):
            shutil.rmtree(target, ignore_errors=True)  # one whose results file was deleted or cut
            target.parent.mkdir(parents=True, exist_ok=True)
            scratch.rename(target)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def remove_abandoned(output: Path) -> None:
    for scratch in (output / _SCRATCH).glob("*"):
        if time.time() - scratch.stat().st_mtime > _ABANDONED_SECONDS:
            shutil.rmtree(scratch, ignore_errors=True)
