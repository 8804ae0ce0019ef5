"""The passages of an index: every id and text in one file, and where each starts in another."""

import mmap
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import xxhash
from more_itertools import chunked
from numpy.typing import NDArray
from tqdm import tqdm

from lm_eval_reasoning.retrieval.index.manifest import CorpusFacts

if TYPE_CHECKING:
    from lm_eval_reasoning.data.corpus import Corpus, Entry

TEXTS, OFFSETS = "passages.bin", "offsets.bin"
_OFFSET = np.dtype("<i8")
_CHUNK = 1024

Offsets = NDArray[np.int64]


def scan_corpus(corpus: Corpus, copy_to: Path | None = None) -> CorpusFacts:
    """Read the whole corpus once, and save its passages if a folder is named."""
    hasher, count = xxhash.xxh3_128(), 0
    with tqdm(corpus, desc="Reading", unit=" passages", unit_scale=True) as entries:
        chunks = _encoded(entries)
        for data, ends in _saved(chunks, copy_to) if copy_to else chunks:
            hasher.update(data + ends.tobytes())
            count += len(ends) // 2
    return CorpusFacts(
        source=corpus.name,
        passages=count,
        empty_rows=corpus.empty_rows,
        fingerprint=hasher.hexdigest(),
    )


def _encoded(entries: Iterable[Entry]) -> Iterator[tuple[bytes, Offsets]]:
    position = 0
    for chunk in chunked(entries, _CHUNK):
        parts = [part.encode() for entry in chunk for part in entry]
        ends = (position + np.cumsum([len(part) for part in parts])).astype(_OFFSET)
        position = int(ends[-1])
        yield b"".join(parts), ends


def _saved(
    chunks: Iterable[tuple[bytes, Offsets]], folder: Path
) -> Iterator[tuple[bytes, Offsets]]:
    with (folder / TEXTS).open("wb") as texts, (folder / OFFSETS).open("wb") as offsets:
        offsets.write(bytes(_OFFSET.itemsize))
        for data, ends in chunks:
            texts.write(data)
            offsets.write(ends.tobytes())
            yield data, ends


def read_texts(folder: Path, start: int, count: int) -> list[str]:
    """Up to `count` texts in order. Plain reads, as mapped pages would stay in the process."""
    offsets = np.fromfile(folder / OFFSETS, _OFFSET, 2 * count + 1, offset=2 * start * 8)
    with (folder / TEXTS).open("rb") as file:
        file.seek(int(offsets[0]))
        data = file.read(int(offsets[-1] - offsets[0]))
    bounds = list(pairwise((offsets - offsets[0]).tolist()))
    return [data[begin:end].decode() for begin, end in bounds[1::2]]


class Passages:
    """Looks passages up by number, through memory maps."""

    def __init__(self, folder: Path) -> None:
        self._offsets = np.asarray(np.memmap(folder / OFFSETS, _OFFSET, "r"))
        with (folder / TEXTS).open("rb") as file:
            self._data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)

    def get(self, numbers: NDArray[np.int64]) -> tuple[list[str], list[str]]:
        """The ids and the texts."""
        data = self._data
        starts, middles, ends = (self._offsets[2 * numbers + step].tolist() for step in range(3))
        return (
            [data[start:end].decode() for start, end in zip(starts, middles, strict=True)],
            [data[start:end].decode() for start, end in zip(middles, ends, strict=True)],
        )
