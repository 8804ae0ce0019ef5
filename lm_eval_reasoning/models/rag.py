"""`rag`: a retriever picks the passages, and any harness model reads them."""

from collections import defaultdict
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
from lm_eval_reasoning.models.backends import (
    DEFAULT_BACKEND,
    check_backend,
    load_engine,
    side_device,
)
from lm_eval_reasoning.models.upstream import UpstreamRequest, with_passages
from lm_eval_reasoning.retrieval.depth import Depth
from lm_eval_reasoning.retrieval.index.search import CorpusIndex, CorpusRetriever
from lm_eval_reasoning.retrieval.loading import load_retriever


class Rag(Reader):
    def __init__(
        self,
        backend: str = DEFAULT_BACKEND,
        retriever: str | None = None,
        passage_encoder: str | None = None,
        k: int | str = 5,
        store: str | None = None,
        index: str | Path | None = None,
        search_effort: int | None = None,
        index_gpus: bool = False,
        **reader_arguments: Any,
    ) -> None:
        self.depth = Depth(k)
        check_backend(backend, reader_arguments)
        device = side_device(reader_arguments.get("device"))
        self.corpus: CorpusRetriever | None = None
        if index is not None:
            opened = CorpusIndex(Path(str(index)).expanduser(), search_effort, index_gpus)
            self.corpus = CorpusRetriever(opened, retriever, passage_encoder, device)
            self._retriever_name = self.corpus.name
        elif search_effort is not None or index_gpus:
            raise UserError("search_effort= and index_gpus= are for a corpus. Name it as index=.")
        else:
            self._retriever_name = retriever or "contriever"
            self.retriever = load_retriever(self._retriever_name, passage_encoder, device)
        super().__init__(load_engine(backend, store, reader_arguments))

    def prepare(self, requests: Sequence[Instance]) -> Sequence[Instance]:
        if self.corpus:
            return self._from_corpus(self.corpus, requests)
        pools = [_choice(request) for request in requests]
        depths = [self._k(r) if pool else 0 for r, pool in zip(requests, pools, strict=True)]
        distinct = [pool for pool in dict.fromkeys(pools) if pool]
        rankings = dict(zip(distinct, self.retriever.rank(distinct), strict=True))
        return [
            replace(request, retrieved=_best(pool, rankings[pool], k)) if pool else request
            for request, pool, k in zip(requests, pools, depths, strict=True)
        ]

    def _from_corpus(self, corpus: CorpusRetriever, requests: Sequence[Instance]) -> list[Instance]:
        if not all(isinstance(request, Request | UpstreamRequest) for request in requests):
            raise UserError(
                "index= finds each request's question through its task, so use it in a run of the "
                "harness. From Python, call lm_eval_reasoning.register() and simple_evaluate."
            )
        asks = {
            place: (request.evidence.query, self._k(request))
            for place, request in enumerate(requests)
            if request.evidence and not request.evidence.fixed
        }
        found = corpus.hits(asks.values())
        prepared = list(requests)
        documents: dict[int, list[int]] = defaultdict(list)
        for place, (query, k) in asks.items():
            request, hits = requests[place], found[query, k]
            if isinstance(request, Request):
                request.trace.update(query=query, k=k, retrieved_ids=hits.ids)
                prepared[place] = replace(request, retrieved=hits.best(k))
            else:
                documents[id(request.log)].append(place)
        for places in documents.values():
            own = with_passages([requests[p] for p in places], found[asks[places[0]]], self.engine)
            for place, request in zip(places, own, strict=True):
                prepared[place] = request
        return prepared

    def _k(self, request: Instance) -> int:
        return self.depth.of(request.evidence, request.task_name, request.doc_id)

    def get_model_info(self) -> dict[str, Any]:
        info: dict[str, Any] = getattr(self.back_end, "get_model_info", dict)()
        index = {"index": self.corpus.describe()} if self.corpus else {}
        return {**info, "retriever": self._retriever_name, "k": self.depth.k, **index}


def _choice(request: Instance) -> Evidence | None:
    """The request's evidence, if it leaves a retriever something to choose."""
    evidence = request.evidence if isinstance(request, Request) else None
    return evidence if evidence and evidence.candidates and not evidence.fixed else None


def _best(pool: Evidence, ranking: list[Passage], k: int) -> list[Passage]:
    """Each part gets k passages of its own, since a comparison needs both sides."""
    if not pool.parts:
        return ranking[:k]
    by_part = ([p for p in ranking if p.place in part.places][:k] for part in pool.parts)
    return list(roundrobin(*by_part))
