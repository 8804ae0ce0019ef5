"""The paper's BM25 over the graph's documents, with its postings in SQLite.

A corpus index has other tokens and Lucene's idf, and so would pick other documents.
"""

import math
from collections import Counter, defaultdict
from string import punctuation

import numpy as np
from numpy.typing import NDArray
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS
from tqdm import tqdm

from lm_eval_reasoning.preparation.romqa.database import Database

_K1, _B = 1.5, 0.75
# A negative idf becomes this share of the mean idf.
_FLOOR_SHARE = 0.25
_SHARD_DOCS = 50_000
_NUMBER = np.dtype("<u4")


def tokenize(text: str) -> list[str]:
    words = (word.strip(punctuation) for word in text.lower().split())
    return [word for word in words if word and word not in ENGLISH_STOP_WORDS]


def _idf(holders: int, total: int) -> float:
    return math.log((total - holders + 0.5) / (holders + 0.5))


def _packed(numbers: list[int]) -> bytes:
    return np.array(numbers, _NUMBER).tobytes()


def _joined(rows: list[tuple[bytes, bytes]]) -> list[NDArray[np.uint32]]:
    return [np.frombuffer(b"".join(row[n] for row in rows), _NUMBER) for n in (0, 1)]


def index_documents(graph: Database) -> None:
    if graph.progress("mean_idf") is not None:
        return
    total, last = graph.count("docs"), graph.progress("indexed", -1)
    query = "SELECT id, text FROM docs WHERE id > ? ORDER BY id LIMIT ?"
    with tqdm(desc="Indexing", total=total, initial=graph.count(f"docs WHERE id <= {last}")) as bar:
        while docs := graph.execute(query, (last, _SHARD_DOCS)).fetchall():
            last = docs[-1][0]
            _add_shard(graph, last, docs)
            graph.save("indexed", last)
            bar.update(len(docs))
    graph.execute("CREATE INDEX IF NOT EXISTS postings_by_word ON postings (word, shard)")
    sizes = graph.execute("SELECT sum(length(docs)) FROM postings GROUP BY word")
    idfs = np.fromiter((_idf(size // _NUMBER.itemsize, total) for (size,) in sizes), float)
    graph.save("mean_idf", float(idfs.mean()) if idfs.size else 0.0)


def _add_shard(graph: Database, shard: int, docs: list[tuple[int, str]]) -> None:
    postings: dict[str, list[int]] = defaultdict(list)
    lengths = []
    for doc, text in docs:
        words = tokenize(text)
        lengths.append(len(words))
        for word, repeats in Counter(words).items():
            postings[word] += doc, repeats
    rows = ((w, shard, _packed(own[::2]), _packed(own[1::2])) for w, own in postings.items())
    graph.executemany("INSERT INTO postings VALUES (?, ?, ?, ?)", rows)
    numbers = _packed([doc for doc, _ in docs])
    graph.execute("INSERT INTO shards VALUES (?, ?, ?)", (shard, numbers, _packed(lengths)))


class Okapi:
    def __init__(self, graph: Database) -> None:
        self._graph = graph
        docs, lengths = _joined(graph.execute("SELECT docs, lengths FROM shards").fetchall())
        self._total, self._floor = len(docs), _FLOOR_SHARE * graph.progress("mean_idf")
        # Both are indexed by document id.
        self._damping, self._sums = np.zeros((2, int(docs.max()) + 1))
        self._damping[docs] = _K1 * (1 - _B + _B * lengths / (lengths.mean() or 1))

    def best(self, query: str, k: int) -> list[tuple[int, float]]:
        """Ids and scores, best first and then by id. Each shares a word with the query."""
        words, matches = Counter(tokenize(query)), [np.empty(0, _NUMBER)]
        for word, count in words.items():
            rows = self._graph.execute("SELECT docs, repeats FROM postings WHERE word = ?", (word,))
            docs, repeats = _joined(rows.fetchall())
            idf = _idf(len(docs), self._total)
            weight = count * (self._floor if idf < 0 else idf) * (_K1 + 1)
            self._sums[docs] += weight * repeats / (repeats + self._damping[docs])
            matches.append(docs)
        docs = np.concatenate(matches)
        scores = self._sums[docs]
        self._sums[docs] = 0
        # A document is listed once for each word that it has, so the best k are among these.
        if 0 < (enough := k * len(words)) < len(docs):
            kept = scores >= np.partition(scores, -enough)[-enough]
            docs, scores = docs[kept], scores[kept]
        docs, first = np.unique(docs, return_index=True)
        scores = scores[first]
        return [(int(docs[n]), float(scores[n])) for n in np.argsort(-scores, kind="stable")[:k]]
