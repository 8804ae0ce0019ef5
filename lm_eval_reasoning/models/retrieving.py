"""The base of the models that retrieve: among a request's candidates, or from a corpus."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from lm_eval.api.instance import Instance
from more_itertools import roundrobin

from lm_eval_reasoning.contracts.evidence import Evidence, Passage
from lm_eval_reasoning.contracts.request import Request
from lm_eval_reasoning.engines.reader import Reader
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.retrieval.base import Retriever
from lm_eval_reasoning.retrieval.depth import Depth
from lm_eval_reasoning.retrieval.index.search import CorpusIndex, CorpusRetriever
from lm_eval_reasoning.retrieval.loading import load_retriever


def open_index(index: str | Path | None, effort: int | None, gpus: bool) -> CorpusIndex | None:
    if index is not None:
        return CorpusIndex(Path(str(index)).expanduser(), effort, gpus)
    if effort is not None or gpus:
        raise UserError("search_effort= and index_gpus= are for a corpus. Name it as index=.")
    return None


class Retrieving(Reader):
    depth: Depth
    retriever: Retriever
    # It takes the place of `retriever`, and of every request's candidates.
    corpus: CorpusRetriever | None = None
    # What is saved with the results, besides k.
    about: dict[str, Any]

    def open_retriever(
        self,
        name: str | None,
        passage_encoder: str | None,
        index: CorpusIndex | None,
        device: str,
        default: str = "contriever",
    ) -> None:
        """With an index, the default is the retriever that built it."""
        if index:
            self.corpus = CorpusRetriever(index, name, passage_encoder, device)
            self.about = {"retriever": self.corpus.name, "index": self.corpus.describe()}
        else:
            self.retriever = load_retriever(name or default, passage_encoder, device)
            self.about = {"retriever": name or default}

    def k(self, request: Instance) -> int:
        return self.depth.of(request.evidence, request.task_name, request.doc_id)

    def rankings(self, pools: Sequence[Evidence]) -> list[list[Passage]]:
        """Each pool's candidates, best first."""
        distinct = [pool for pool in dict.fromkeys(pools) if pool.candidates]
        ranked = dict(zip(distinct, self.retriever.rank(distinct), strict=True))
        return [ranked.get(pool, []) for pool in pools]

    def retrieve(self, requests: Sequence[Request], pools: Sequence[Evidence]) -> list[Request]:
        """A copy of each request, with the best k passages for the query of its pool."""
        depths = list(map(self.k, requests))
        if self.corpus:
            asks = [(pool.query, k) for pool, k in zip(pools, depths, strict=True)]
            found = self.corpus.hits(asks)
            for request, (query, k) in zip(requests, asks, strict=True):
                request.trace.update(query=query, k=k, retrieved_ids=found[query, k].ids)
            best = [found[ask].passages for ask in asks]
        else:
            best = list(map(_best, pools, self.rankings(pools), depths, strict=True))
        return [replace(r, retrieved=own) for r, own in zip(requests, best, strict=True)]

    def get_model_info(self) -> dict[str, Any]:
        return self.about | {"k": self.depth.k}

    def back_end_info(self) -> dict[str, Any]:
        return dict(getattr(self.back_end, "get_model_info", dict)())


def _best(pool: Evidence, ranking: list[Passage], k: int) -> list[Passage]:
    """Each part gets k passages of its own, since a comparison needs both sides."""
    if not pool.parts:
        return ranking[:k]
    by_part = ([p for p in ranking if p.place in part.places][:k] for part in pool.parts)
    return list(roundrobin(*by_part))
