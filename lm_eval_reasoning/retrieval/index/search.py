"""Searching a finished index."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from more_itertools import sliced
from numpy.typing import NDArray
from tqdm import tqdm

from lm_eval_reasoning.contracts.evidence import Passage
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.retrieval.index.manifest import read_manifest
from lm_eval_reasoning.retrieval.index.passages import Passages

# A flat index reads all its vectors once for each batch.
_QUERY_BATCH = 4096


class Hits(NamedTuple):
    """What one query found, best first."""

    ids: list[str]
    texts: list[str]
    scores: list[float]

    @property
    def passages(self) -> list[Passage]:
        return list(map(Passage, self.texts, self.scores, strict=True))


class CorpusIndex:
    """The files of an index, memory-mapped. It searches by vectors, or for BM25 by texts."""

    def __init__(self, folder: Path, effort: int | None = None, gpus: bool = False) -> None:
        self.folder = folder
        self.manifest = manifest = read_manifest(folder)
        if effort is not None and manifest.kind not in ("hnsw", "ivfpq"):
            raise UserError(f"A {manifest.kind} index is exact. Remove search_effort=.")
        if effort is not None and (type(effort) is not int or effort < 1):
            raise UserError(f"search_effort={effort} must be a whole number, 1 or more.")
        if gpus and manifest.kind not in ("flat", "ivfpq"):
            raise UserError(f"A {manifest.kind} index runs only on a CPU. Remove index_gpus=.")
        self._passages = Passages(folder)
        self._engine: Any
        if manifest.kind == "bm25":
            from lm_eval_reasoning.retrieval.index.postings import WordSearch

            self._engine = WordSearch(folder, manifest.corpus.passages)
        else:
            from lm_eval_reasoning.retrieval.index.vectors import VectorSearch

            self._engine = VectorSearch(folder, manifest.kind, effort, gpus)

    def search(self, queries: Sequence[str] | NDArray[np.float32], k: int) -> list[Hits]:
        """Up to k passages for each query."""
        scores, numbers = self._engine.search(queries, min(k, self.manifest.corpus.passages))
        found = numbers >= 0
        ids, texts = self._passages.get(numbers[found])
        scores = scores[found].tolist()
        bounds = pairwise(accumulate(found.sum(1).tolist(), initial=0))
        return [Hits(ids[start:end], texts[start:end], scores[start:end]) for start, end in bounds]


class CorpusRetriever:
    """An index with the encoder that built it. Any other encoder is refused."""

    def __init__(
        self, index: CorpusIndex, retriever: str | None, passage_encoder: str | None, device: Any
    ) -> None:
        self.index, self._embedder = index, None
        self._known: dict[tuple[str, int], Hits] = {}
        facts = index.manifest.encoder
        self.name = retriever or (facts.retriever if facts else "bm25")
        if (self.name.lower() == "bm25") != (facts is None):
            raise UserError(
                f"The index {index.folder} was built with the retriever "
                f"{facts.retriever if facts else 'bm25'}, not {retriever}. Leave out retriever=."
            )
        if facts:
            from lm_eval_reasoning.retrieval.index.embedder import Embedder

            self._embedder = Embedder(self.name, passage_encoder or facts.passage_encoder, device)
            self._embedder.check_same(facts, index.folder)

    def hits(self, asks: Iterable[tuple[str, int]]) -> Mapping[tuple[str, int], Hits]:
        """The hits of each query at its own k. None is searched twice, and a blank one has none."""
        new: dict[int, list[str]] = defaultdict(list)
        for query, k in dict.fromkeys(asks):
            if not query.strip():
                self._known[query, k] = Hits([], [], [])
            elif (query, k) not in self._known:
                new[k].append(query)
        with tqdm(total=sum(map(len, new.values())), desc="Searching", disable=not new) as bar:
            for k, queries in new.items():
                for batch in sliced(queries, _QUERY_BATCH):
                    asked = self._embedder.queries(batch) if self._embedder else batch
                    found = zip(batch, self.index.search(asked, k), strict=True)
                    self._known |= {(query, k): hits for query, hits in found}
                    bar.update(len(batch))
        return self._known

    def describe(self) -> dict[str, Any]:
        """What is saved with the results."""
        left_out: Any = {"files": True, "encoder": {"probe"}}
        return {"path": str(self.index.folder), **self.index.manifest.model_dump(exclude=left_out)}
