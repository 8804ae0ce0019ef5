"""The base of the systems that build their own inputs from a request's evidence."""

import logging
from collections.abc import Sequence
from typing import Any, ClassVar, get_args

import torch
from lm_eval.api.instance import Instance

from lm_eval_reasoning.contracts.evidence import Evidence, Kind, Passage
from lm_eval_reasoning.contracts.request import Request
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.models.retrieving import Retrieving

# REALM and kNN-LM can only copy from a fact, so the paper ends each with both possible answers.
_YES_NO_ENDING = " yes / no ."


class System(Retrieving):
    name: ClassVar[str]
    kinds: ClassVar[tuple[Kind, ...]] = get_args(Kind.__value__)
    # Which of the things that a run can add to a prompt the system uses.
    accepts: ClassVar[frozenset[str]] = frozenset()

    def check_task(self, name: str, kind: Kind | None) -> None:
        if kind not in self.kinds:
            tasks = "tasks" if "rank" in self.kinds else "QA tasks"
            raise UserError(
                f"{self.name} cannot do {name}. It runs the {tasks} of entailmentbank and "
                "strategyqa, also on your own rows as data_file. For any other, use --model rag."
            )

    def checked(self, requests: Sequence[Instance]) -> Sequence[Request]:
        for request in requests:
            evidence = request.evidence if isinstance(request, Request) else None
            self.check_task(request.task_name, evidence.kind if evidence else None)
            added = request.framing | ({"fewshot"} if evidence_of(request).solved else set())
            if ignored := added - self.accepts:
                raise UserError(
                    f"{self.name} builds its own inputs, and would ignore {min(ignored)}. "
                    "Remove it, or use --model rag."
                )
            self.k(request)
        return requests

    def retrieval_pool(self, request: Request) -> Evidence:
        """The query and the candidates as the retriever is to see them."""
        return evidence_of(request)

    def prepare(self, requests: Sequence[Instance]) -> Sequence[Request]:
        requests = self.checked(requests)
        return self.retrieve(requests, list(map(self.retrieval_pool, requests)))

    def loglikelihood_rolling(
        self, requests: Sequence[Instance], disable_tqdm: bool = False
    ) -> list[float]:
        self.checked(requests)
        return []


def evidence_of(request: Request) -> Evidence:
    assert request.evidence is not None, "`checked` refuses such a request"
    return request.evidence


def answer_ending(evidence: Evidence) -> str:
    return _YES_NO_ENDING if evidence.options and evidence.kind != "rank" else ""


def log_evidence(request: Request, retrieved: Sequence[Passage], read: Sequence[str]) -> None:
    request.trace.update(
        retrieved=[passage.as_json() for passage in retrieved],
        passages=list(read),
        shortened=list(read) != [passage.text for passage in retrieved],
    )


def as_harness_model(kind: Any, model: Any, **arguments: Any) -> Any:
    """`HFLM` warns of any model that is already loaded, which is no news when we loaded it."""
    harness = logging.getLogger("lm_eval.models.huggingface")

    def is_news(record: logging.LogRecord) -> bool:
        return "`pretrained`" not in record.getMessage()

    harness.addFilter(is_news)
    try:
        return kind(model, **arguments)
    finally:
        harness.removeFilter(is_news)


def float_type(dtype: str) -> torch.dtype:
    if dtype not in ("float32", "bfloat16"):
        raise UserError(f"dtype={dtype} must be float32 or bfloat16.")
    return torch.float32 if dtype == "float32" else torch.bfloat16
