"""The adapter for transformers models."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
import xxhash

from lm_eval_reasoning.contracts.evidence import prompt_text
from lm_eval_reasoning.engines.base import Engine, Finished, causal_room
from lm_eval_reasoning.engines.fingerprint import checkpoint_fingerprint
from lm_eval_reasoning.engines.hf import causal, t5
from lm_eval_reasoning.engines.hf.batches import encode_all, tokens_per_pass, unwrapped
from lm_eval_reasoning.engines.hf.batching import Decoder, generate_fast
from lm_eval_reasoning.engines.hf.checkpoints import check_tokenizer
from lm_eval_reasoning.engines.hf.guesses import guess
from lm_eval_reasoning.engines.hf.kernels import fast_kernels, without_cudnn_attention
from lm_eval_reasoning.engines.hf.memory import shrinking
from lm_eval_reasoning.engines.hf.prefixes import Tokens
from lm_eval_reasoning.engines.hf.rows import OVERFLOW, Writer
from lm_eval_reasoning.engines.hf.scoring import summing_in_float32
from lm_eval_reasoning.engines.hf.sharing import SharingHFLM
from lm_eval_reasoning.engines.hf.stock import generate_stock
from lm_eval_reasoning.engines.types import Detail, Draw, Job, Score
from lm_eval_reasoning.errors import UserError

_STOCK_BATCH_SIZE = 16
_TOO_LONG_WARNING = "sequence-length-is-longer-than-the-specified-maximum"
_GREEDY_SETTINGS = (
    "bad_words_ids",
    "begin_suppress_tokens",
    "early_stopping",
    "forced_eos_token_id",
    "length_penalty",
    "min_length",
    "min_new_tokens",
    "no_repeat_ngram_size",
    "num_beams",
    "repetition_penalty",
    "suppress_tokens",
)


class TransformersEngine(Engine):
    details = Detail.TOKEN_LOGPROBS | Detail.DISTRIBUTION

    def __init__(self, lm: Any, store: Path | None = None, max_rows: int | None = None) -> None:
        super().__init__(lm, store)
        check_tokenizer(lm.tokenizer)
        # A prompt is measured before it is shortened, and transformers would warn of that one.
        getattr(lm.tokenizer, "deprecation_warnings", {})[_TOO_LONG_WARNING] = True
        self._obstacle = lm.obstacle() if isinstance(lm, SharingHFLM) else "--model hf"
        # A CPU gains nothing from more rows. Memory may allow fewer.
        self._max_rows = max_rows or (64 if lm.device.type == "cpu" else 1024)

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"stock_path_because_of": self._obstacle}

    def prompt_room(self, new_tokens: int) -> int:
        window = int(self.lm.max_length)
        return window if self.lm.backend == "seq2seq" else causal_room(window, new_tokens)

    def checkpoint_defaults(self) -> dict[str, Any]:
        given = vars(self.lm.model.generation_config)
        return {name: given[name] for name in _GREEDY_SETTINGS if given.get(name) is not None}

    def _identify(self) -> dict[str, Any]:
        lm = self.lm
        if isinstance(lm.pretrained, str):
            subfolder = getattr(lm, "subfolder", "")
            weights = [checkpoint_fingerprint(lm.pretrained, lm.revision, subfolder)]
            weights += [checkpoint_fingerprint(name) for name in (lm.peft, lm.delta) if name]
        else:
            weights = [_weights_hash(lm.model)]
        config = lm.model.config.to_dict()
        for incidental in ("_name_or_path", "transformers_version"):
            config.pop(incidental, None)
        is_half = lm.model.dtype != torch.float32 or lm.mixed_precision_dtype is not None
        # Release 0.1 stored faulty outputs under these settings, which must not be served.
        return ({"revision": 2} if is_half or lm.think_end_token else {}) | {
            "weights": weights,
            "files": getattr(lm, "gguf_file", None),
            "config": config,
            "dtypes": [lm.model.dtype, lm.mixed_precision_dtype, lm.softmax_dtype],
            "vocabulary": xxhash.xxh3_128_hexdigest(
                repr(sorted(lm.tokenizer.get_vocab().items())).encode()
            ),
            "text": [lm.add_bos_token, lm.prefix_token_id, lm.think_end_token, lm.truncation],
            "window": lm.max_length,
        }

    def _score(self, pairs: Sequence[tuple[str, str]], progress: bool) -> list[Score]:
        with summing_in_float32(self.lm), without_cudnn_attention():
            scores = super()._score(pairs, progress)
        if any(math.isnan(score.logprob) for score in scores):
            raise UserError(OVERFLOW)
        return scores

    def guesses(self, jobs: Sequence[Job], count: int, progress: bool) -> dict[Job, list[str]]:
        return guess(self, jobs, count, progress)

    def _draw(self, draws: Sequence[Draw], details: Detail) -> Iterator[Finished]:
        return self.write(draws, Writer(self.lm, details))

    def write(self, draws: Sequence[Draw], writer: Writer) -> Iterator[Finished]:
        """These distinct draws, with every token chosen by `writer`. Nothing is stored."""
        lm, encoded = self.lm, encode_all(self._encode, (draw.job for draw in draws))

        def fast(left: list[Draw], rows: int) -> Iterator[Finished]:
            prompts = {draw: encoded[draw.job] for draw in left}
            pass_tokens = max(1, tokens_per_pass(lm.device) * rows // self._max_rows)
            with fast_kernels(lm.model):
                yield from generate_fast(self._decoder(pass_tokens), writer, prompts, rows)

        def stock(left: list[Draw], rows: int) -> Iterator[Finished]:
            return generate_stock(lm, writer, {draw: encoded[draw.job] for draw in left}, rows)

        paths: dict[bool, list[Draw]] = {True: [], False: []}
        for draw in draws:
            paths[self._obstacle is None and draw.job.settings.extra_json == "{}"].append(draw)
        yield from shrinking(fast, paths[True], self._max_rows)
        size = lm.batch_size if isinstance(lm.batch_size, int) else _STOCK_BATCH_SIZE
        yield from shrinking(stock, paths[False], size)

    def _decoder(self, pass_tokens: int) -> Decoder:
        if self.lm.backend == "seq2seq":
            return t5.T5Decoder(unwrapped(self.lm.model), pass_tokens)
        return causal.CausalDecoder(self.lm.model, pass_tokens)

    def _encode(self, job: Job) -> Tokens:
        room = self.prompt_room(job.settings.max_gen_toks)
        tokens, _ = self.lm.tok_batch_encode(
            [prompt_text(job.prompt)],
            padding_side=self.lm.tokenizer.padding_side,  # so no thread changes it
            left_truncate_len=room,
            truncation=self.lm.truncation,
        )
        return tuple(tokens[0].tolist()) or (self.lm.prefix_token_id,)


def _weights_hash(model: Any) -> str:
    hasher = xxhash.xxh3_128()
    for tensor in model.state_dict().values():
        hasher.update(tensor.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    return hasher.hexdigest()
