"""Keys and values in pages, and the tables that say which rows read them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

PAGE = 32


def pages_for(tokens: int) -> int:
    return -(-tokens // PAGE)


@dataclass(eq=False)
class Span:
    """A run of tokens in a pool: one prompt, or one sample."""

    length: int = 0
    pages: list[int] = field(default_factory=list)


class Table(NamedTuple):
    """How one step reads a pool's pages."""

    # [pages, width]: the rows that read each page, padded with -1.
    readers: Tensor
    # [pages, PAGE]: each entry's position less that of its span's last token. Above 0 is empty.
    distances: Tensor
    # No span has more pages.
    longest: int

    def mask(self) -> Tensor:
        return torch.where(self.distances > 0, -torch.inf, 0.0)[:, None, None, :]


class Pool:
    """Pages in use are kept at the front, so attention reads them in place and skips none."""

    def __init__(self, layers: int, capacity: int, device: Any) -> None:
        self._layers, self.capacity, self._device = layers, capacity, device
        # One more page, which nothing reads.
        self.spare = capacity
        self._owners: list[Span] = []
        # [layer, keys or values, page, head, entry, feature], made on the first write.
        self._data: Tensor | None = None

    def __len__(self) -> int:
        return len(self._owners)

    def grow(self, spans: Sequence[Span], counts: Sequence[int]) -> tuple[Tensor, Tensor]:
        """Make room for more tokens. Returns their pages and their entries, for `write`."""
        first_new = len(self)
        pages, entries = [], []
        for span, count in zip(spans, counts, strict=True):
            for position in range(span.length, span.length + count):
                if position % PAGE == 0:
                    span.pages.append(len(self))
                    self._owners.append(span)
                pages.append(span.pages[-1])
                entries.append(position % PAGE)
            span.length += count
        # An empty entry gets weight 0, and 0 times leftover memory could be NaN.
        if self._data is not None:
            self._data[:, :, first_new : len(self)] = 0
        places = torch.tensor([pages, entries], dtype=torch.long, device=self._device)
        return places[0], places[1]

    def write(
        self, layer: int, places: tuple[Tensor, Tensor], keys: Tensor, values: Tensor
    ) -> None:
        """`keys` and `values` are [tokens, heads, features]."""
        if self._data is None:
            _, heads, features = keys.shape
            self._data = values.new_empty(self._layers, 2, self.spare + 1, heads, PAGE, features)
            self._data[:, :, : len(self)] = 0
        pages, entries = places
        self._data[layer, 0, pages, :, entries] = keys.to(values.dtype)
        self._data[layer, 1, pages, :, entries] = values

    def read(self, layer: int, table: Table) -> tuple[Tensor, Tensor]:
        assert self._data is not None
        keys, values = self._data[layer, :, : len(table.readers)]
        return keys, values

    def release(self, spans: Sequence[Span]) -> None:
        """Free these spans, and move the last pages into the holes."""
        freed = {page for span in spans for page in span.pages}
        size = len(self) - len(freed)
        holes = sorted(page for page in freed if page < size)
        moved = [page for page in range(size, len(self)) if page not in freed]
        for hole, page in zip(holes, moved, strict=True):
            owner = self._owners[hole] = self._owners[page]
            owner.pages[owner.pages.index(page)] = hole
        del self._owners[size:]
        if holes and self._data is not None:
            self._data[:, :, holes] = self._data[:, :, moved]

    def table(self, readers: dict[Span, list[int]]) -> Table:
        """`readers` names every span of the pool."""
        counts = np.array([len(span.pages) for span in readers])
        order = np.argsort(np.fromiter(chain.from_iterable(s.pages for s in readers), np.int64))
        span_of = np.repeat(np.arange(len(readers)), counts)
        starts = (np.arange(len(span_of)) - (counts.cumsum() - counts)[span_of]) * PAGE
        lasts = np.array([span.length - 1 for span in readers])[span_of]
        width = max(map(len, readers.values()))
        padded = np.array([row + [-1] * (width - len(row)) for row in readers.values()])
        firsts = torch.from_numpy((starts - lasts)[order, None]).to(self._device)
        return Table(
            torch.from_numpy(padded[span_of[order]]).to(self._device),
            firsts + torch.arange(PAGE, device=self._device),
            int(counts.max()),
        )


class Step(NamedTuple):
    """One new token for each row."""

    tokens: Tensor
    positions: Tensor
    prompts: Pool
    prompt_table: Table
    samples: Pool
    sample_table: Table
    # Where the new tokens' keys and values go in `samples`.
    places: tuple[Tensor, Tensor]
