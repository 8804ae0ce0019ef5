"""Fusion-in-Decoder on any T5: inputs are encoded apart, and one decoder attends to them all."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from more_itertools import split_at
from torch import Tensor

from lm_eval_reasoning.contracts.evidence import prompt_text
from lm_eval_reasoning.engines.base import Finished, refuse_extra_settings
from lm_eval_reasoning.engines.hf.batches import length_batches, padded
from lm_eval_reasoning.engines.hf.batching import Decoder
from lm_eval_reasoning.engines.hf.engine import TransformersEngine
from lm_eval_reasoning.engines.hf.pages import Pool, Span, Step, Table
from lm_eval_reasoning.engines.hf.prefixes import Tokens
from lm_eval_reasoning.engines.hf.rows import Row, Writer
from lm_eval_reasoning.engines.hf.t5 import T5Decoder
from lm_eval_reasoning.engines.types import Detail, Draw, Job, Score, Settings
from lm_eval_reasoning.errors import UserError

# Stands between the inputs in a prompt's tokens.
_BOUNDARY = -1


def fused_prompt(inputs: Sequence[str]) -> str:
    return json.dumps(list(inputs))


class FusionEngine(TransformersEngine):
    """Its prompts are made by `fused_prompt`, and its window holds one input.

    `cross_bias` marks a reader trained on transformers 3, whose T5 added this position bias in
    cross-attention and put no `</s>` after an input.
    """

    def __init__(
        self, lm: Any, store: Path | None, max_rows: int | None, cross_bias: Tensor | None = None
    ) -> None:
        super().__init__(lm, store, max_rows)
        if self._obstacle:
            raise UserError(f"Fusion-in-Decoder cannot run with {self._obstacle}.")
        self._cross_bias = None if cross_bias is None else cross_bias.to(lm.device, torch.float32)

    def _identify(self) -> dict[str, Any]:
        bias = self._cross_bias
        return super()._identify() | {"cross_bias": None if bias is None else bias.tolist()}

    def _input_tokens(self, text: str) -> list[int]:
        ends = self._cross_bias is None
        return list(self.lm.tokenizer.encode(text, add_special_tokens=ends, verbose=False))

    def count_tokens(self, text: str) -> int:
        return len(self._input_tokens(text))

    def label_tokens(self, text: str) -> Tokens:
        return tuple(self.lm.tokenizer.encode(text, add_special_tokens=False))

    def _encode(self, job: Job) -> Tokens:
        inputs = map(self._input_tokens, json.loads(prompt_text(job.prompt)))
        return tuple(token for tokens in inputs for token in (_BOUNDARY, *tokens))[1:]

    def _decoder(self, pass_tokens: int) -> Decoder:
        return _FusionDecoder(self.lm.model, pass_tokens, self._cross_bias)

    def write(self, draws: Sequence[Draw], writer: Writer) -> Iterator[Finished]:
        refuse_extra_settings("Fusion-in-Decoder", draws)
        return super().write(draws, writer)

    def _score(self, pairs: Sequence[tuple[str, str]], progress: bool) -> list[Score]:
        """Labels are dictated as samples, so that a prompt's options share its keys and values."""
        labels = [self.label_tokens(label) for _, label in pairs]
        draws = [
            Draw(Job(prompt, Settings(len(labels[number]))), number)
            for number, (prompt, _) in enumerate(pairs)
        ]
        writer = _Dictation(self.lm, labels)
        scores = {}
        with self.progress("Scoring", len(draws), progress) as bar:
            for finished in self.write(draws, writer):
                bar.update(len(finished))
                for (_, number), sample in finished:
                    logprob = sum(sample.token_logprobs or ())
                    scores[number] = Score(logprob, number not in writer.not_greedy)
        return [scores[number] for number in range(len(pairs))]


class _Dictation(Writer):
    """Draw n writes label n."""

    def __init__(self, lm: Any, labels: Sequence[Tokens]) -> None:
        super().__init__(lm, Detail.TOKEN_LOGPROBS)
        self._labels = labels
        self.end_tokens = set()
        self.not_greedy: set[int] = set()

    def advance(self, rows: Sequence[Row], logits: Tensor) -> list[int]:
        tokens = [self._labels[row.draw.number][len(row.tokens)] for row in rows]
        for row, token, best in zip(rows, tokens, logits.argmax(-1).tolist(), strict=True):
            if token != best:
                self.not_greedy.add(row.draw.number)
        self.append(rows, tokens, logits)
        return tokens


class _BiasedTable(Table):
    bias: Tensor

    def mask(self) -> Tensor:
        return super().mask() + self.bias


class _FusionDecoder(T5Decoder):
    def __init__(self, model: Any, pass_tokens: int, cross_bias: Tensor | None) -> None:
        super().__init__(model, pass_tokens)
        self._cross_bias = cross_bias
        # The bias is worked out from the spans, which a replay does not see.
        self.replays &= cross_bias is None
        self._first_lengths: dict[Span, int] = {}

    def stored_length(self, prompt: Tokens) -> int:
        return len(prompt) - prompt.count(_BOUNDARY)

    def read(self, prompts: Sequence[Tokens], pool: Pool, spans: Sequence[Span]) -> None:
        inputs = [list(map(tuple, split_at(prompt, _BOUNDARY.__eq__))) for prompt in prompts]
        states: dict[Tokens, Tensor] = {}
        distinct = dict.fromkeys(tokens for own in inputs for tokens in own)
        for batch in length_batches(distinct, len, self.pass_tokens):
            tokens, mask = padded(batch, self.model.config.pad_token_id, self.model.device)
            encoded = self.model.encoder(input_ids=tokens, attention_mask=mask)[0]
            states |= {own: row[: len(own)] for own, row in zip(batch, encoded, strict=True)}
        for own, span in zip(inputs, spans, strict=True):
            fused = torch.cat([states[tokens] for tokens in own])
            self.store(fused, pool, pool.grow([span], [len(fused)]))
            self._first_lengths[span] = len(own[0])

    def step(self, step: Step) -> Tensor:
        if self._cross_bias is not None:
            table = _BiasedTable(*step.prompt_table)
            table.bias = self._cross_bias[self._cross_buckets(step)].permute(0, 3, 1, 2)
            step = step._replace(prompt_table=table)
        return super().step(step)

    def _cross_buckets(self, step: Step) -> Tensor:
        """[pages, readers, entries]. Whatever lies ahead of the decoder's position is in bucket 0.

        In training each input was padded to the window, which put all but the first one ahead.
        """
        table, spans = step.prompt_table, step.prompts._owners
        lasts, first_lengths = table.distances.new_tensor(
            [(span.length - 1, self._first_lengths[span]) for span in spans]
        ).T[..., None]
        entries = table.distances + lasts
        readers = step.positions[table.readers]
        offsets = (entries[:, None] - readers[..., None]) * (entries < first_lengths)[:, None]
        attention = self.model.decoder.block[0].layer[0].SelfAttention
        buckets: Tensor = attention._relative_position_bucket(
            offsets, bidirectional=False, num_buckets=attention.relative_attention_num_buckets
        )
        return buckets
