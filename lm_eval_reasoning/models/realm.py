"""`realm`: a BERT retriever with an extractive reader and a masked LM (Guu et al., 2020)."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import torch
from lm_eval.api.instance import Instance
from more_itertools import chunked
from torch import Tensor

from lm_eval_reasoning.contracts.evidence import BLANK, Evidence, Kind, Passage
from lm_eval_reasoning.contracts.request import GUESSES, Request
from lm_eval_reasoning.engines.devices import side_device
from lm_eval_reasoning.engines.fitting import fitted, fitted_each
from lm_eval_reasoning.engines.hf.batches import length_batches, padded, tokens_per_pass
from lm_eval_reasoning.engines.hf.kernels import fast_kernels
from lm_eval_reasoning.engines.hf.prefixes import Tokens
from lm_eval_reasoning.engines.reader import distinct
from lm_eval_reasoning.engines.text import TextEngine
from lm_eval_reasoning.engines.types import Score
from lm_eval_reasoning.models import system
from lm_eval_reasoning.models.backends import NoLanguageModel, refuse_index, refuse_unknown
from lm_eval_reasoning.models.realm_network import load_masked_lm, load_open_qa
from lm_eval_reasoning.models.system import evidence_of
from lm_eval_reasoning.retrieval.dense import DenseRetriever
from lm_eval_reasoning.retrieval.depth import Depth
from lm_eval_reasoning.retrieval.encoders import EncoderPair

# Enough to fill batches of like length, and few enough to keep their outputs small.
_REQUESTS_AT_ONCE = 64


class _Input(NamedTuple):
    tokens: Tokens
    # The positions that are read out: a fact's, or the masks.
    places: range


class _Spans(NamedTuple):
    fact: Tokens
    # [length - 1, start], with the fact's retrieval score added.
    logits: Tensor


class _NoBackEnd(NoLanguageModel):
    def __init__(self, tokenizer: Any, device: str) -> None:
        super().__init__()
        self.tokenizer, self._device = tokenizer, torch.device(device)


class Realm(system.System):
    name = "realm"

    def __init__(
        self,
        pretrained: str = "google/realm-orqa-nq-openqa",
        masked_lm: str = "google/realm-cc-news-pretrained-encoder",
        k: int | str = 5,
        max_length: int | None = None,
        device: str | None = None,
        **others: Any,
    ) -> None:
        refuse_index(self.name, others, "its own embedder weighs all of a row's facts")
        refuse_unknown(self.name, others)
        self.depth, device = Depth(k), side_device(device)
        self.about = {"retriever": pretrained, "masked_lm": masked_lm}
        encoder, self._reader = load_open_qa(pretrained, device)
        self.retriever = DenseRetriever(EncoderPair(encoder, encoder))
        self.tokenizer, self._window = encoder.tokenizer, encoder.max_tokens
        self._reader_window = min(max_length or self._reader.config.reader_seq_len, self._window)
        super().__init__(TextEngine(_NoBackEnd(self.tokenizer, device)))

    @cached_property
    def _masked_lm(self) -> Any:
        return load_masked_lm(self.about["masked_lm"], str(self.device))

    def check_task(self, name: str, kind: Kind | None) -> None:
        super().check_task(name, kind)
        if kind in ("rank", "predict"):
            self._masked_lm  # noqa: B018  (a missing one is found before any task runs)

    def generate_until(self, requests: Sequence[Instance], disable_tqdm: bool = False) -> list[str]:
        return self._respond(requests, disable_tqdm, answer=self._extract, predict=self._predict)

    def loglikelihood(
        self, requests: Sequence[Instance], disable_tqdm: bool = False
    ) -> list[Score]:
        scores = self._respond(requests, disable_tqdm, choose=self._choose, rank=self._rank_targets)
        for request in requests:
            request.trace.update(continuation=request.option, own_rule=True)
        return [Score(score, False) for score in scores]

    @torch.inference_mode()
    def _respond(
        self, requests: Sequence[Instance], quiet: bool, **by_kind: Callable[..., Iterator[Any]]
    ) -> list[Any]:
        asked = self.checked(distinct(requests))
        rankings = self.rankings(list(map(self.retrieval_pool, asked)))
        # These copies hold the whole ranking, which the prior over facts needs.
        ranked = [replace(r, retrieved=own) for r, own in zip(asked, rankings, strict=True)]
        responses: dict[int, Any] = {}
        with self.engine.progress("Reading", len(asked), not quiet) as bar:
            for kind, method in by_kind.items():
                places = [i for i, r in enumerate(asked) if evidence_of(r).kind == kind]
                for chunk in chunked(places, _REQUESTS_AT_ONCE):
                    answers = method([ranked[i] for i in chunk])
                    responses |= {id(asked[i]): a for i, a in zip(chunk, answers, strict=True)}
                    bar.update(len(chunk))
        return [responses[id(request)] for request in requests]

    def retrieval_pool(self, request: Request) -> Evidence:
        evidence = evidence_of(request)
        ending = system.answer_ending(evidence)
        candidates = tuple(text + ending for text in evidence.candidates)
        return Evidence(self._query(request), candidates)

    def _query(self, request: Request) -> str:
        evidence = evidence_of(request)
        if evidence.kind in ("answer", "choose"):
            return evidence.query
        masks = len(self._pieces(request.option)) if request.option else 1
        return evidence.query.replace(BLANK, " ".join([self.tokenizer.mask_token] * masks))

    def _pieces(self, text: str) -> Tokens:
        return tuple(self.tokenizer.encode(text, add_special_tokens=False, verbose=False))

    def _top(self, request: Request) -> list[Passage]:
        ending = system.answer_ending(evidence_of(request))
        top = (request.retrieved or [])[: self.k(request)]
        return [passage._replace(text=passage.text.removesuffix(ending)) for passage in top]

    def _pair(self, query: Tokens, text: str) -> Tokens:
        start, separator = self.tokenizer.cls_token_id, self.tokenizer.sep_token_id
        return (start, *query, separator, *self._pieces(text), separator)

    def _pairs(self, request: Request, window: int) -> list[Tokens]:
        """The query beside each retrieved fact, or beside nothing if there are no facts."""
        top, ending = self._top(request), system.answer_ending(evidence_of(request))
        query = self._query(request)
        pieces = self._pieces(query)
        texts = fitted_each(
            request,
            [passage.text for passage in top] or [""],
            lambda text: len(self._pair(pieces, text + ending)) <= window,
        )
        system.log_evidence(request, top, texts[: len(top)])
        request.trace["prompt"] = "\n".join(f"{query} [SEP] {text}{ending}" for text in texts)
        return [self._pair(pieces, text + ending) for text in texts]

    def _retrieval_scores(self, passages: Sequence[Passage] | None) -> Tensor:
        return torch.tensor([passage.score for passage in passages or ()] or [0.0])

    def _run(
        self, model: Any, inputs: Sequence[_Input], read: Callable[..., Sequence[Tensor]]
    ) -> dict[_Input, Tensor]:
        outputs: dict[_Input, Tensor] = {}
        size = tokens_per_pass(self.device)
        with fast_kernels(model):
            for batch in length_batches(dict.fromkeys(inputs), lambda own: len(own.tokens), size):
                tokens, places = zip(*batch, strict=True)
                ids, mask = padded(tokens, self.tokenizer.pad_token_id, self.device)
                outputs.update(zip(batch, read(ids, mask, places), strict=True))
        return outputs

    def _spans(self, requests: Sequence[Request]) -> Iterator[list[_Spans]]:
        inputs = []
        for request in requests:
            start = len(self._pieces(self._query(request))) + 2
            pairs = self._pairs(request, self._reader_window)
            inputs.append([_Input(pair, range(start, len(pair) - 1)) for pair in pairs])
        logits = self._run(self._reader, [one for own in inputs for one in own], self._reader)
        for request, own in zip(requests, inputs, strict=True):
            scores = self._retrieval_scores(self._top(request))
            yield [
                _Spans(one.tokens[one.places.start : -1], logits[one] + score)
                for one, score in zip(own, scores, strict=True)
            ]

    def _extract(self, requests: Sequence[Request]) -> Iterator[str]:
        for facts in self._spans(requests):
            if not (facts := [spans for spans in facts if spans.fact]):
                yield ""
                continue
            fact, logits = max(facts, key=lambda spans: float(spans.logits.max()))
            extent, start = divmod(int(logits.argmax()), len(fact))
            yield self.tokenizer.decode(
                fact[start : start + extent + 1], clean_up_tokenization_spaces=True
            )

    def _choose(self, requests: Sequence[Request]) -> Iterator[float]:
        """The share of all spans' mass on those that spell the option.

        The paper adds the share of the facts that hold it, which their ending makes 1.
        """
        for request, facts in zip(requests, self._spans(requests), strict=True):
            option = self._pieces(str(request.option))
            spelling = [
                logits[len(option) - 1, start]
                for fact, logits in facts
                for start in range(len(fact))
                if fact[start : start + len(option)] == option
            ]
            every = torch.cat([logits.flatten() for _, logits in facts])
            yield float(torch.stack(spelling).logsumexp(0) - every.logsumexp(0))

    def _masked(self, tokens: Tokens, request: Request) -> _Input:
        before = evidence_of(request).query.partition(BLANK)[0]
        start = len(self._pieces(before)) + 1
        masks = len(self._pieces(request.option)) if request.option else 1
        return _Input(tokens, range(start, start + masks))

    def _mask_states(self, inputs: Sequence[_Input]) -> dict[_Input, Tensor]:
        def read(tokens: Tensor, mask: Tensor, places: Sequence[range]) -> list[Tensor]:
            states = self._masked_lm.bert(input_ids=tokens, attention_mask=mask)[0]
            return [row[list(own)] for row, own in zip(states, places, strict=True)]

        return self._run(self._masked_lm, inputs, read)

    def _rank_targets(self, requests: Sequence[Request]) -> Iterator[float]:
        inputs = [[self._masked(p, r) for p in self._pairs(r, self._window)] for r in requests]
        states = self._mask_states([one for own in inputs for one in own])
        for request, own in zip(requests, inputs, strict=True):
            pieces = self._pieces(str(request.option))
            logprobs = self._masked_lm.cls(torch.stack([states[i] for i in own])).log_softmax(-1)
            means = logprobs[:, list(range(len(pieces))), list(pieces)].mean(-1).cpu()
            priors = self._retrieval_scores(request.retrieved).log_softmax(0)[: len(own)]
            yield float((priors + means).logsumexp(0)) - math.log(len(own))

    def _joined(self, request: Request) -> _Input:
        evidence, top, query = evidence_of(request), self._top(request), self._query(request)

        def pair(passages: list[Passage]) -> Tokens:
            return self._pair(self._pieces(query), evidence.render(passages))

        kept = fitted(request, top, lambda passages: len(pair(passages)) <= self._window)
        system.log_evidence(request, top, [passage.text for passage in kept])
        request.trace["prompt"] = f"{query} [SEP] {evidence.render(kept)}"
        return self._masked(pair(kept), request)

    def _predict(self, requests: Sequence[Request]) -> Iterator[str]:
        inputs = list(map(self._joined, requests))
        states = self._mask_states(inputs)
        logits = self._masked_lm.cls(torch.cat([states[one] for one in inputs]))
        # A blank starts a word.
        vocabulary = self.tokenizer.get_vocab()
        logits[:, [i for piece, i in vocabulary.items() if piece.startswith("##")]] = -torch.inf
        for request, best in zip(requests, logits.topk(GUESSES).indices.tolist(), strict=True):
            request.trace["guesses"] = guesses = self.tokenizer.convert_ids_to_tokens(best)
            yield guesses[0]
