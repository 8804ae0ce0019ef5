"""`rag`: a retriever picks the passages, and any harness model reads them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lm_eval.api.instance import Instance
from more_itertools import map_reduce

from lm_eval_reasoning.contracts.request import Request
from lm_eval_reasoning.engines.devices import side_device
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.models.backends import DEFAULT_BACKEND, check_backend, load_engine
from lm_eval_reasoning.models.retrieving import Retrieving, open_index
from lm_eval_reasoning.models.upstream import UpstreamRequest, with_passages
from lm_eval_reasoning.retrieval.depth import Depth
from lm_eval_reasoning.retrieval.index.search import CorpusRetriever


class Rag(Retrieving):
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
        opened = open_index(index, search_effort, index_gpus)
        device = side_device(reader_arguments.get("device"))
        self.open_retriever(retriever, passage_encoder, opened, device)
        super().__init__(load_engine(backend, store, reader_arguments))

    def prepare(self, requests: Sequence[Instance]) -> Sequence[Instance]:
        ours = [r for r in requests if isinstance(r, Request) and self._has_a_choice(r)]
        copies = self.retrieve(ours, [r.evidence for r in ours if r.evidence])
        prepared = dict(zip(map(id, ours), copies, strict=True))
        if self.corpus:
            others = [request for request in requests if not isinstance(request, Request)]
            prepared |= self._for_upstream(self.corpus, others)
        return [prepared.get(id(request), request) for request in requests]

    def _has_a_choice(self, request: Request) -> bool:
        evidence = request.evidence
        return bool(evidence and not evidence.fixed and (self.corpus or evidence.candidates))

    def _for_upstream(self, corpus: CorpusRetriever, requests: list[Instance]) -> dict[int, Any]:
        """For the id of each request that has a question, its copy with passages."""
        if not all(isinstance(request, UpstreamRequest) for request in requests):
            raise UserError(
                "index= finds each request's question through its task, so use it in a run of the "
                "harness. From Python, call lm_eval_reasoning.register() and simple_evaluate."
            )
        documents = map_reduce((r for r in requests if r.evidence), lambda r: id(r.log)).values()
        asks = [(first.evidence.query, self.k(first)) for first, *_ in documents]
        found = corpus.hits(asks)
        prepared: dict[int, Any] = {}
        for own, ask in zip(documents, asks, strict=True):
            copies = with_passages(own, found[ask], self.engine)
            prepared.update(zip(map(id, own), copies, strict=True))
        return prepared

    def get_model_info(self) -> dict[str, Any]:
        return self.back_end_info() | super().get_model_info()
