"""`knnlm`: a causal model mixed with the nearest tokens of the facts (Khandelwal et al., 2020)."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM

from lm_eval_reasoning.contracts.evidence import BLANK, Evidence
from lm_eval_reasoning.contracts.request import Request
from lm_eval_reasoning.engines.devices import side_device
from lm_eval_reasoning.engines.fitting import fitted, fitted_each
from lm_eval_reasoning.engines.hf.checkpoints import loading
from lm_eval_reasoning.engines.hf.neighbours import NeighbourEngine, Search
from lm_eval_reasoning.engines.types import Job, Score
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.models import system
from lm_eval_reasoning.models.backends import batch_rows, refuse_index, refuse_unknown
from lm_eval_reasoning.models.fairseq_lm import load_fairseq
from lm_eval_reasoning.models.system import evidence_of
from lm_eval_reasoning.retrieval.depth import Depth

_PAPER_LAMBDA = 0.65
_END_OF_ANSWER = "."
# Other systems take these. Any others are for `hf`.
_WRAPPER_ARGUMENTS = {"retriever", "passage_encoder", "backend", "store"}


class KnnLm(system.System):
    name = "knnlm"
    engine: NeighbourEngine

    def __init__(
        self,
        pretrained: Any = None,
        k: int | str = 5,
        dictionary: str | None = None,
        dtype: str = "float32",
        device: str | None = None,
        **others: Any,
    ) -> None:
        # `lambda` is a keyword, so it cannot be a named parameter.
        weight = others.pop("lambda", _PAPER_LAMBDA)
        if type(weight) not in (int, float) or not 0 <= weight <= 1:
            raise UserError(f"lambda={weight} must be a number from 0 to 1.")
        if not pretrained:
            raise UserError("Name a causal model or the fairseq checkpoint, as in pretrained=gpt2.")
        refuse_index(self.name, others, "it searches the tokens of each row's own facts")
        refuse_unknown(self.name, others.keys() & _WRAPPER_ARGUMENTS)
        self.depth, self.about = Depth(k), {"lambda": weight}
        rows, device = batch_rows(others), side_device(device)
        if isinstance(pretrained, str) and (path := Path(pretrained).expanduser()).is_file():
            window = others.pop("max_length", None)
            refuse_unknown(self.name, others)
            precision = system.float_type(dtype)
            words = Path(dictionary).expanduser() if dictionary else path.with_name("dict.txt")
            model, tokenizer = load_fairseq(path, words)
            model.to(device, precision)
            lm = system.as_harness_model(
                HFLM, model, backend="causal", tokenizer=tokenizer, max_length=window
            )
        else:
            hf_arguments = {name: value for name, value in others.items() if name != "seed"}
            with loading(str(getattr(pretrained, "name_or_path", pretrained)), "pretrained"):
                lm = HFLM(pretrained, **hf_arguments | {"dtype": dtype, "device": device})
        if lm.backend != "causal":
            raise UserError(f"knnlm needs a causal model, and {pretrained} is not one. Use fid.")
        super().__init__(NeighbourEngine(lm, weight, rows))
        self._fits = cache(lambda text: self.engine.fits(text, 0))
        # The requests of the running call, each with what is searched for it.
        self._searches: list[tuple[Request, Search]] = []

    def prepare(self, requests: Sequence[Instance]) -> Sequence[Request]:
        """Retrieval happens at each token, so nothing is picked beforehand."""
        self._searches.clear()
        self.engine.found.clear()
        return self.checked(requests)

    def generate_until(self, requests: Sequence[Instance], disable_tqdm: bool = False) -> list[str]:
        texts = super().generate_until(requests, disable_tqdm)
        self._log_neighbours()
        return texts

    def loglikelihood(
        self, requests: Sequence[Instance], disable_tqdm: bool = False
    ) -> list[Score]:
        scores = super().loglikelihood(requests, disable_tqdm)
        self._log_neighbours()
        return scores

    def job(self, request: Instance) -> Job:
        job = super().job(request)
        if evidence_of(request).kind != "answer":
            return job
        settings = replace(job.settings, until=(*job.settings.until, _END_OF_ANSWER))
        request.trace["settings"] = settings.as_json()
        return Job(job.prompt, settings)

    def continuation(self, request: Request) -> str:
        evidence = evidence_of(request)
        if evidence.kind == "rank":
            return evidence.query.replace(BLANK, str(request.option))
        return f"{_lead(evidence)} {request.option}"

    def scored_tokens(self, context: str, continuation: str) -> int:
        count = len(self.engine.tokens(continuation))
        if not 1 < count <= self.back_end.max_length:
            raise UserError(
                f"knnlm scores sentences of 2 to {self.back_end.max_length} tokens, and "
                f"'{continuation[:60]}' has {count}. Change that row."
            )
        return count - 1

    def final_prompt(self, request: Request, new_tokens: int) -> str:
        evidence = evidence_of(request)
        lead, ending = _lead(evidence), system.answer_ending(evidence)
        fitted(request, [], lambda _: self.engine.fits(lead, new_tokens))
        facts = fitted_each(request, evidence.candidates, lambda f: self._fits(f + ending))
        request.trace.update(prompt=lead, shortened=tuple(facts) != evidence.candidates)
        search = Search(lead, tuple(fact + ending for fact in facts), self.k(request))
        self._searches.append((request, search))
        return search.as_prompt()

    def _log_neighbours(self) -> None:
        for request, search in self._searches:
            request.trace["retrieved"] = [
                {
                    "text": evidence_of(request).candidates[fact],
                    "score": -distance,
                    "prefix": self.back_end.tok_decode(prefix),
                }
                for fact, prefix, distance in self.engine.found[search]
            ]


def _lead(evidence: Evidence) -> str:
    """The text before the answer."""
    if evidence.kind in ("rank", "predict"):
        return evidence.query.partition(BLANK)[0].rstrip()
    return f"{evidence.query} answer" if evidence.options else evidence.query
