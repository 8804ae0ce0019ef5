"""Samples in progress: choosing their next tokens, and knowing when they end."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
import torch
from lm_eval.models.utils import postprocess_generated_text
from more_itertools import split_at
from torch import Tensor

from lm_eval_reasoning.engines.hf.prefixes import Tokens
from lm_eval_reasoning.engines.hf.sampling import draw_tokens
from lm_eval_reasoning.engines.types import Detail, Draw, Sample, Settings
from lm_eval_reasoning.errors import UserError

OVERFLOW = (
    "The model's logits are NaN or infinite, which float16 overflow often causes. "
    "Load it with dtype=float32 or dtype=bfloat16."
)


@dataclass(eq=False)
class Row:
    draw: Draw
    # What the decoder has read before the first new token.
    lead: Tokens
    generator: np.random.Generator
    tokens: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)
    distribution_sum: Tensor | float = 0.0
    done: bool = False


class Writer:
    """Turns logits into samples. The fast path and the stock path share it, so they agree."""

    def __init__(self, lm: Any, details: Detail) -> None:
        self._lm = lm
        self.details = details
        config = lm.model.generation_config
        ends = (
            config.eos_token_id if isinstance(config.eos_token_id, list) else [config.eos_token_id]
        )
        self.end_tokens = {*ends, lm.eot_token_id} - {None}
        self._thinks = lm.think_end_token not in (None, "")
        self._token_text = cache(lambda token: lm.tokenizer.decode([token]))
        self._decoder_start = None
        if lm.backend == "seq2seq":
            start = config.decoder_start_token_id
            self._decoder_start = (config.bos_token_id if start is None else start,)

    def start(self, draw: Draw, prompt: Tokens) -> Row:
        return Row(draw, self._decoder_start or prompt, np.random.default_rng(draw.seed))

    def advance(self, rows: Sequence[Row], logits: Tensor) -> list[int]:
        """Choose and append the next token of each row."""
        logits = logits.float()
        if not logits.amax(-1).isfinite().all():
            raise UserError(OVERFLOW)
        groups: dict[Settings, list[int]] = defaultdict(list)
        for index, row in enumerate(rows):
            groups[row.draw.job.settings].append(index)
        tokens = [0] * len(rows)
        for settings, indices in groups.items():
            members = [rows[index] for index in indices]
            scores = logits if len(groups) == 1 else logits[indices]
            if settings.repetition_penalty != 1:
                scores = _penalized(scores, members, settings.repetition_penalty)
            drawn = draw_tokens(scores, settings, [row.generator for row in members])
            for index, token in zip(indices, drawn.tolist(), strict=True):
                tokens[index] = token
        self.append(rows, tokens, logits)
        return tokens

    def append(self, rows: Sequence[Row], tokens: Sequence[int], logits: Tensor | None) -> None:
        """Append chosen tokens. `logits` may be None if no details are wanted."""
        if self.details and logits is not None:
            logprobs = logits.float().log_softmax(-1)
            chosen = logprobs[range(len(rows)), list(tokens)].tolist()
            for row, logprob in zip(rows, chosen, strict=True):
                row.logprobs.append(logprob)
            if Detail.DISTRIBUTION in self.details:
                for row, distribution in zip(rows, logprobs.exp(), strict=True):
                    row.distribution_sum = row.distribution_sum + distribution
        for row, token in zip(rows, tokens, strict=True):
            row.tokens.append(token)
            settings = row.draw.job.settings
            row.done = (
                token in self.end_tokens
                or len(row.tokens) >= settings.max_gen_toks
                or self.meets_stop(row.tokens, settings.until)
            )

    def meets_stop(self, tokens: Sequence[int], until: Sequence[str]) -> bool:
        # Decoding every row's tail at every step would take longer than the step does on a GPU.
        newest = self._token_text(tokens[-1])
        if not any(_could_end(stop, newest) for stop in until):
            return False
        # A token holds at least one byte. Two more give the first one its usual spacing.
        tail = tokens[-max(len(stop.encode()) for stop in until) - 2 :]
        text = self._lm.tokenizer.decode(tail)
        if not any(stop in text for stop in until):
            return False
        if not self._thinks:
            return True
        # A stop string in the model's thoughts ends nothing.
        answer = self._after_thoughts(tokens)
        return answer is not None and any(stop in answer for stop in until)

    def _after_thoughts(self, tokens: Sequence[int]) -> str | None:
        """The text after the last `think_end_token`. None if there is none."""
        end = self._lm.think_end_token
        if isinstance(end, int):
            *thoughts, last = split_at(tokens, end.__eq__)
            return self._lm.tok_decode(last).lstrip() if thoughts else None
        _, found, answer = self._lm.tok_decode(tokens).rpartition(end)
        return answer.lstrip() if found else None

    def finish(self, row: Row) -> tuple[Draw, Sample]:
        text = self._after_thoughts(row.tokens) if self._thinks else None
        if text is None:
            text = self._lm.tok_decode(row.tokens)
            text = text.lstrip() if self._thinks else text
        sample = Sample(postprocess_generated_text(text, list(row.draw.job.settings.until), None))
        if Detail.TOKEN_LOGPROBS in self.details:
            sample.token_logprobs = row.logprobs
        if isinstance(row.distribution_sum, Tensor):
            sample.distribution = (row.distribution_sum / len(row.tokens)).cpu().numpy()
        return row.draw, sample


def _penalized(logits: Tensor, rows: Sequence[Row], penalty: float) -> Tensor:
    seen = torch.zeros_like(logits, dtype=torch.bool)
    for index, row in enumerate(rows):
        seen[index, [*row.lead, *row.tokens]] = True
    return torch.where(seen, torch.where(logits < 0, logits * penalty, logits / penalty), logits)


def _could_end(stop: str, token_text: str) -> bool:
    """A token that is decoded alone may lose its space, or hold only a part of a character."""
    return stop[-1:] in token_text or stop[-1] == " " or "\N{REPLACEMENT CHARACTER}" in token_text
