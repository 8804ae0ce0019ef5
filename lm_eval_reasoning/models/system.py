"""The base of the systems that build their own inputs from a request's evidence."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, get_args

import torch
from lm_eval.api.instance import Instance

from lm_eval_reasoning.contracts.evidence import Evidence, Kind, Passage
from lm_eval_reasoning.contracts.request import Request
from lm_eval_reasoning.engines.fitting import shorten
from lm_eval_reasoning.engines.reader import Reader
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.retrieval.base import Retriever
from lm_eval_reasoning.retrieval.depth import Depth

# REALM and kNN-LM can only copy from a fact, so the paper ends each with both possible answers.
_YES_NO_ENDING = " yes / no ."


class System(Reader):
    name: ClassVar[str]
    kinds: ClassVar[tuple[Kind, ...]] = get_args(Kind)
    # Which of the things that a run can add to a prompt the system uses.
    accepts: ClassVar[frozenset[str]] = frozenset()

    depth: Depth
    retriever: Retriever
    # What is saved with the results, besides k.
    about: dict[str, Any]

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

    def k(self, request: Request) -> int:
        return self.depth.of(request.evidence, request.task_name, request.doc_id)

    def rankings(self, pools: Sequence[Evidence]) -> list[list[Passage]]:
        """Each pool's candidates, best first."""
        distinct = [pool for pool in dict.fromkeys(pools) if pool.candidates]
        ranked = dict(zip(distinct, self.retriever.rank(distinct), strict=True))
        return [ranked.get(pool, []) for pool in pools]

    def retrieval_pool(self, request: Request) -> Evidence:
        """The query and the candidates as the retriever is to see them."""
        return evidence_of(request)

    def prepare(self, requests: Sequence[Instance]) -> Sequence[Request]:
        requests = self.checked(requests)
        rankings = self.rankings([self.retrieval_pool(request) for request in requests])
        return [
            replace(request, retrieved=ranking[: self.k(request)])
            for request, ranking in zip(requests, rankings, strict=True)
        ]

    def loglikelihood_rolling(
        self, requests: Sequence[Instance], disable_tqdm: bool = False
    ) -> list[float]:
        self.checked(requests)
        return []

    def get_model_info(self) -> dict[str, Any]:
        return self.about | {"k": self.depth.k}


def evidence_of(request: Request) -> Evidence:
    assert request.evidence is not None, "`checked` refuses such a request"
    return request.evidence


def answer_ending(evidence: Evidence) -> str:
    return _YES_NO_ENDING if evidence.options and evidence.kind != "rank" else ""


def fitted(
    request: Request, passages: Sequence[Passage], fits: Callable[[list[Passage]], bool]
) -> list[Passage]:
    """As much of the passages as `fits` allows. The query is never cut."""
    kept = shorten(passages, fits)
    if not kept and not fits([]):
        raise UserError(
            f"{request.task_name}: document {request.doc_id} does not fit the model's window, even "
            "with no evidence. Shorten it, or raise max_length."
        )
    return kept


def fitted_each(request: Request, texts: Sequence[str], fits: Callable[[str], bool]) -> list[str]:
    """Each text, cut so that `fits(text)` holds, for a model that reads them one at a time."""

    def cut(text: str) -> str:
        kept = fitted(request, [Passage(text)], lambda some: fits(some[0].text if some else ""))
        return kept[0].text if kept else ""

    return list(map(cut, texts))


def log_evidence(request: Request, retrieved: Sequence[Passage], read: Sequence[str]) -> None:
    request.trace.update(
        retrieved=[passage.as_json() for passage in retrieved],
        passages=list(read),
        shortened=list(read) != [passage.text for passage in retrieved],
    )


def batch_rows(arguments: Mapping[str, Any]) -> int | None:
    """The command line cannot tell its default of 1 from a choice, so 1 means automatic."""
    size = str(arguments.get("batch_size"))
    return int(size) if size.isdigit() and int(size) > 1 else arguments.get("max_batch_size")


def float_type(dtype: str) -> torch.dtype:
    if dtype not in ("float32", "bfloat16"):
        raise UserError(f"dtype={dtype} must be float32 or bfloat16.")
    return torch.float32 if dtype == "float32" else torch.bfloat16
