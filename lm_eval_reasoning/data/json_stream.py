"""Reading the items of a JSON file that is too large for memory."""

import codecs
import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path
from typing import IO, Any

import ijson
import indexed_bzip2
from tqdm import tqdm

from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.scorers.cores import usable_cores

MAX_ITEM_BYTES = 2**28
MAX_NESTING = 1000
_CHUNK_BYTES = 2**16
_MAX_THREADS = 16
# Turns each bracket into its step in depth, as a signed byte.
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[{]}"))


class _Limited:
    """A file that refuses to hand the parser too much of one item."""

    def __init__(self, file: IO[bytes], name: str) -> None:
        self._file, self._name = file, name
        self._unread = file.read(_CHUNK_BYTES).removeprefix(codecs.BOM_UTF8).lstrip()
        self.is_array = self._unread.startswith(b"[")
        self.is_empty = not self._unread
        self.start_item()

    def start_item(self) -> None:
        self._size = self._depth = 0

    def read(self, size: int) -> bytes:
        if not size:  # ijson's test of whether a file gives bytes or text
            return b""
        chunk, self._unread = self._unread or self._file.read(_CHUNK_BYTES), b""
        steps = memoryview(chunk.translate(_STEPS, _NOT_BRACKETS)).cast("b")
        depths = list(accumulate(steps, initial=self._depth))
        self._size, self._depth = self._size + len(chunk), depths[-1]
        if max(depths) > MAX_NESTING:
            raise UserError(f"{self._name} is nested too deeply to be a file of rows.")
        if self._size > MAX_ITEM_BYTES:
            raise UserError(f"{self._name} has a row of over {MAX_ITEM_BYTES:,} bytes. Check it.")
        return chunk


def json_items(file: IO[bytes], name: str) -> Iterator[Any]:
    """The items of an array, or a run of objects such as JSON Lines."""
    try:
        limited = _Limited(file, name)
        if limited.is_empty:
            return
        prefix = "item" if limited.is_array else ""
        for item in ijson.items(limited, prefix, multiple_values=True, use_float=True):
            limited.start_item()
            yield item
    except ijson.JSONError as error:
        said = error.args[0]
        lines = (said.decode(errors="replace") if isinstance(said, bytes) else said).splitlines()
        near = f" Near: {lines[1].strip()!r}" if lines[1:] and lines[1].strip() else ""
        raise UserError(
            f"{name} is not valid JSON in UTF-8: {lines[0].rstrip('.')}.{near}"
        ) from None


@contextmanager
def open_unpacked(path: Path) -> Iterator[IO[bytes]]:
    """A file that may end in .bz2 or .gz. An error in the block is taken for one in the file."""
    try:
        with _OPENERS.get(path.suffix.lower(), Path.open)(path, "rb") as file:
            yield file
    except UserError:
        raise
    except (OSError, EOFError, RuntimeError, ValueError, zlib.error) as error:
        raise UserError(f"Cannot read {path}, which may be cut off or damaged: {error}") from None


def _open_bz2(path: Path, _mode: str) -> Any:
    """Several times as fast as Python's own reader, and parallel."""
    return indexed_bzip2.open(str(path), parallelization=min(usable_cores(), _MAX_THREADS))


_OPENERS: dict[str, Any] = {".bz2": _open_bz2, ".gz": gzip.open}


def file_items(path: Path) -> Iterator[Any]:
    """A long read shows its progress."""
    with open_unpacked(path) as file:
        items = json_items(file, str(path))
        yield from tqdm(items, desc=f"Reading {path.name}", unit=" rows", delay=2)
