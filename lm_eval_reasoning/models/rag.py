"""`rag`: a retriever picks the passages, and any harness model reads them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from lm_eval.api.instance import Instance

from lm_eval_reasoning.contracts.evidence import Evidence
from lm_eval_reasoning.contracts.request import Request
from lm_eval_reasoning.engines.reader import Reader
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.models.backends import (
    DEFAULT_BACKEND,
    check_backend,
    load_engine,
    side_device,
)
from lm_eval_reasoning.retrieval.loading import load_retriever


class Rag(Reader):
    def __init__(
        self,
        backend: str = DEFAULT_BACKEND,
        retriever: str = "contriever",
        passage_encoder: str | None = None,
        k: int = 5,
        store: str | None = None,
        **reader_arguments: Any,
    ) -> None:
        if type(k) is not int or k < 1:
            raise UserError(f"k={k} must be a whole number of passages, 1 or more.")
        check_backend(backend, reader_arguments)
        self.k, self._retriever_name = k, retriever
        device = side_device(reader_arguments.get("device"))
        self.retriever = load_retriever(retriever, passage_encoder, device)
        # The command line's default of 1 would turn batching off.
        if backend in ("hf", "vllm") and str(reader_arguments.get("batch_size", 1)) == "1":
            reader_arguments["batch_size"] = 16 if backend == "hf" else "auto"
        super().__init__(load_engine(backend, store, reader_arguments))

    def prepare(self, requests: Sequence[Instance]) -> Sequence[Instance]:
        pools = [_choice(request) for request in requests]
        distinct = [pool for pool in dict.fromkeys(pools) if pool]
        rankings = dict(zip(distinct, self.retriever.rank(distinct), strict=True))
        return [
            replace(request, retrieved=rankings[pool][: self.k]) if pool else request
            for request, pool in zip(requests, pools, strict=True)
        ]

    def get_model_info(self) -> dict[str, Any]:
        info = getattr(self.back_end, "get_model_info", dict)()
        return {**info, "retriever": self._retriever_name, "k": self.k}


def _choice(request: Instance) -> Evidence | None:
    """The request's evidence, if it leaves a retriever something to choose."""
    evidence = request.evidence if isinstance(request, Request) else None
    return evidence if evidence and evidence.candidates and not evidence.fixed else None
