"""The BM25 part of an index: for each word, its passages and their scores.

bm25s holds a whole corpus in Python lists to index it, so this builds the same scores from shards.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray
from tqdm import tqdm

from lm_eval_reasoning.files import atomic_path
from lm_eval_reasoning.retrieval.bm25 import tokenize
from lm_eval_reasoning.retrieval.index.passages import read_texts

POSTING_FILES = (
    "words.npy",
    "word_starts.npy",
    "word_passages.npy",
    "word_scores.npy",
)
_SHARD_PASSAGES = 8192
# Lucene's formula with the constants of bm25s, which ranks a request's own candidates.
_K1, _B = 1.5, 0.75


def write_postings(folder: Path, work: Path, count: int) -> None:
    """Shards that are already in `work` are kept."""
    shards = {start: work / f"{start}.npz" for start in range(0, count, _SHARD_PASSAGES)}
    with tqdm(total=count, desc="Counting words", unit=" passages") as bar:
        for start, shard in shards.items():
            if not shard.exists():
                _write_shard(read_texts(folder, start, _SHARD_PASSAGES), start, shard)
            bar.update(min(_SHARD_PASSAGES, count - start))
    _merge(list(shards.values()), count, folder)


def _hashes(words: Sequence[str]) -> NDArray[np.uint64]:
    """A word is known by a 64-bit hash, so that the vocabulary is an array that can be mapped."""
    return np.fromiter(map(xxhash.xxh3_64_intdigest, map(str.encode, words)), np.uint64, len(words))


def _write_shard(texts: list[str], start: int, path: Path) -> None:
    tokens = tokenize(texts)
    lengths = np.array([len(words) for words in tokens])
    words, places = np.unique(_hashes([w for own in tokens for w in own]), return_inverse=True)
    owners = np.repeat(np.arange(len(texts)), lengths)
    pairs, repeats = np.unique(places * len(texts) + owners, return_counts=True)
    owners = pairs % len(texts)
    with atomic_path(path) as scratch, scratch.open("wb") as file:
        np.savez(
            file,
            words=words,
            frequencies=np.bincount(pairs // len(texts), minlength=len(words)),
            total_length=lengths.sum(),
            passages=(start + owners).astype(np.uint32),
            repeats=repeats.astype(np.uint32),
            lengths=lengths[owners].astype(np.uint32),
        )


def _vocabulary(shards: list[Path]) -> tuple[NDArray[np.uint64], NDArray[np.int64], int]:
    """All words in order, how many passages have each, and the corpus's length in words."""
    if len(shards) == 1:
        with np.load(shards[0]) as shard:
            return shard["words"], shard["frequencies"], int(shard["total_length"])
    halves = _vocabulary(shards[: len(shards) // 2]), _vocabulary(shards[len(shards) // 2 :])
    words = np.unique(np.concatenate([half[0] for half in halves]))
    frequencies = np.zeros(len(words), np.int64)
    for own, counts, _ in halves:
        frequencies[np.searchsorted(words, own)] += counts
    return words, frequencies, sum(half[2] for half in halves)


def _merge(shards: list[Path], count: int, folder: Path) -> None:
    words, frequencies, total_length = _vocabulary(shards)
    starts = np.concatenate([[0], np.cumsum(frequencies)])
    rarity = np.log1p((count - frequencies + 0.5) / (frequencies + 0.5))
    passages, scores = np.empty(starts[-1], np.uint32), np.empty(starts[-1], np.float32)
    next_free = starts[:-1].copy()
    for path in tqdm(shards, desc="Indexing", unit=" shards"):
        with np.load(path) as shard:
            own, counts = np.searchsorted(words, shard["words"]), shard["frequencies"]
            shifts = next_free[own] - (np.cumsum(counts) - counts)
            targets = np.repeat(shifts, counts) + np.arange(counts.sum())
            next_free[own] += counts
            repeats = shard["repeats"]
            damping = _K1 * (1 - _B + _B * (shard["lengths"] / max(total_length, 1) * count))
            passages[targets] = shard["passages"]
            scores[targets] = np.repeat(rarity[own], counts) * repeats / (repeats + damping)
    for name, values in zip(POSTING_FILES, (words, starts, passages, scores), strict=True):
        np.save(folder / name, values)


class WordSearch:
    def __init__(self, folder: Path, count: int) -> None:
        self._count = count
        self._words, self._starts, self._passages, self._scores = (
            np.asarray(np.load(folder / name, mmap_mode="r", allow_pickle=False))
            for name in POSTING_FILES
        )

    def search(self, queries: Sequence[str], k: int) -> tuple[Any, NDArray[np.int64]]:
        """Scores and passage numbers, best first. A passage must share a word with the query.

        Ties keep the corpus's order, and the number -1 fills an empty place.
        """
        best, numbers = np.zeros((len(queries), k), np.float32), np.full((len(queries), k), -1)
        for row, words in enumerate(tokenize(queries)):
            scores, contenders = self._contenders(_hashes(words), k)
            top = contenders[np.argsort(-scores[contenders], kind="stable")[:k]]
            best[row, : len(top)], numbers[row, : len(top)] = scores[top], top
        return best, numbers

    def _contenders(self, words: NDArray[np.uint64], k: int) -> tuple[Any, NDArray[np.intp]]:
        """Every passage's score, and a few passages among which the best k are."""
        begins = self._starts[np.searchsorted(self._words, words, "left")]
        ends = self._starts[np.searchsorted(self._words, words, "right")]
        scores = np.zeros(self._count, np.float32)
        for begin, end in zip(begins, ends, strict=True):
            np.add.at(scores, self._passages[begin:end], self._scores[begin:end])
        # The kth score among one word's passages is a floor, which spares sorting the corpus.
        floor = np.finfo(np.float32).tiny
        if spans := [(end - begin, begin) for begin, end in zip(begins, ends, strict=True)]:
            size, begin = min(spans, key=lambda span: (span[0] < k, span[0]))
            if size >= k:
                floor = np.partition(scores[self._passages[begin : begin + size]], -k)[-k]
        return scores, np.flatnonzero(scores >= floor)
