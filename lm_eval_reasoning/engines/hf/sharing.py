"""The stock transformers model, able to share work among its requests."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from lm_eval.models.huggingface import HFLM
from tqdm import tqdm

from lm_eval_reasoning.engines.hf import causal, t5
from lm_eval_reasoning.engines.hf.batches import encode_all, tokens_per_pass, unwrapped
from lm_eval_reasoning.engines.hf.kernels import fast_kernels
from lm_eval_reasoning.engines.hf.memory import shrinking
from lm_eval_reasoning.engines.hf.scoring import (
    Pair,
    Scored,
    score_causal,
    score_seq2seq,
    summing_in_float32,
)


class SharingHFLM(HFLM):  # type: ignore[misc]
    """The stock model, on which the engine takes the fast path wherever that is exact."""

    def obstacle(self) -> str | None:
        """What in this model needs the stock path."""
        model = unwrapped(self.model)
        adapters = getattr(self.model, "peft_config", {}).values()
        if any(a.is_prompt_learning or getattr(a, "alora_invocation_tokens", 0) for a in adapters):
            return "an adapter that depends on the prompt"
        if self.mixed_precision_dtype is not None:
            return "mixed precision"
        parameters = list(model.parameters())
        if len({p.device for p in parameters}) > 1 or any(
            hasattr(p, "device_mesh") for p in parameters
        ):
            return "a model spread over several devices"
        if self.device.type not in ("cpu", "cuda"):
            return f"the device '{self.device.type}'"
        return t5.obstacle(model) if self.backend == "seq2seq" else causal.obstacle(model.config)

    def loglikelihood(self, requests: Sequence[Any], disable_tqdm: bool = False) -> Any:
        pairs = [request.args for request in requests]
        if not all(context for context, _ in pairs):
            return super().loglikelihood(requests, disable_tqdm)
        encoded = encode_all(lambda pair: self._encode_pair(*pair), pairs)
        return self._loglikelihood_tokens([(pair, *encoded[pair]) for pair in pairs], disable_tqdm)

    def _loglikelihood_tokens(
        self, requests: Sequence[Any], disable_tqdm: bool = False, override_bs: int | None = None
    ) -> Any:
        pairs = [(tuple(context), tuple(continuation)) for _, context, continuation in requests]
        servable = all(context and 0 < len(rest) <= self.max_length for context, rest in pairs)
        distinct = list(dict.fromkeys(pairs))
        scores: dict[Pair, Any] = {}
        if self.obstacle() or not servable:
            stock = partial(self._score_stock, disable_tqdm=disable_tqdm)
            for scored in shrinking(stock, distinct, self.batch_size):
                scores.update(scored)
            return [scores[pair] for pair in pairs]
        fast = partial(score_causal if self.backend == "causal" else score_seq2seq, self)
        bar = tqdm(total=len(distinct), desc="Scoring", disable=disable_tqdm or self.rank != 0)
        with bar, fast_kernels(self.model):
            for scored in shrinking(fast, distinct, tokens_per_pass(self.device)):
                scores.update(scored)
                bar.update(len(scored))
        return [scores[pair] for pair in pairs]

    def _score_stock(self, pairs: list[Pair], rows: int, disable_tqdm: bool) -> Iterator[Scored]:
        self.batch_size_per_gpu = rows
        requests = [(None, list(context), list(rest)) for context, rest in pairs]
        with summing_in_float32(self):
            scores = super()._loglikelihood_tokens(requests, disable_tqdm)
        yield list(zip(pairs, scores, strict=True))
