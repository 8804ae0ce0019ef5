"""Reading the items of a JSON file that is too large for memory."""

import codecs
import zlib
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import IO, Any

import ijson
from tqdm import tqdm

from lm_eval_reasoning.data.rows import OPENERS
from lm_eval_reasoning.errors import UserError

MAX_ITEM_BYTES = 2**28
MAX_NESTING = 1000
_CHUNK_BYTES = 2**16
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
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"Cannot read {name}: {error}.") from None


def file_items(path: Path) -> Iterator[Any]:
    """The items of a file, which may end in .bz2 or .gz. A long read shows its progress."""
    bar = tqdm(
        desc=f"Reading {path.name}", total=path.stat().st_size, unit="B", unit_scale=True, delay=2
    )
    with bar, path.open("rb") as raw:
        opener = OPENERS.get(path.suffix.lower())
        for item in json_items(opener(raw) if opener else raw, str(path)):
            bar.update(raw.tell() - bar.n)
            yield item
