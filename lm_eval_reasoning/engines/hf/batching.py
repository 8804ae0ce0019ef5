"""Continuous batching: finished rows leave the batch, and waiting ones join."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from lm_eval_reasoning.engines.base import Finished
from lm_eval_reasoning.engines.hf.memory import free_bytes
from lm_eval_reasoning.engines.hf.pages import PAGE, Pool, Span, Step, pages_for
from lm_eval_reasoning.engines.hf.prefixes import Tokens
from lm_eval_reasoning.engines.hf.replay import Replayer, can_replay
from lm_eval_reasoning.engines.hf.rows import Row, Writer
from lm_eval_reasoning.engines.types import Draw


class Decoder(ABC):
    """A model as the batching loop sees it."""

    def __init__(self, model: Any, layers: int, key_width: int, pass_tokens: int) -> None:
        self.model = model
        self.layers = layers
        self.pass_tokens = pass_tokens
        self.page_bytes = layers * 2 * PAGE * key_width * model.dtype.itemsize
        self.replays = can_replay(model)

    @abstractmethod
    def groups(self, prompts: Sequence[Tokens]) -> Iterator[list[Tokens]]:
        """The prompts in groups, each in its best order. A group ends before the next is asked."""

    @abstractmethod
    def stored_length(self, prompt: Tokens) -> int:
        """How many tokens `read` puts in the pool for a prompt of the current group."""

    @abstractmethod
    def read(self, prompts: Sequence[Tokens], pool: Pool, spans: Sequence[Span]) -> None:
        """Run the prompts, and put their keys and values in these spans."""

    @abstractmethod
    def step(self, step: Step) -> Tensor:
        """The logits of each row's next token."""


@dataclass(eq=False)
class _Prompt:
    tokens: Tokens
    waiting: deque[Draw]
    span: Span
    running: int = 0


class _Slot(NamedTuple):
    row: Row
    prompt: _Prompt
    span: Span


def generate_fast(
    decoder: Decoder, writer: Writer, prompts: Mapping[Draw, Tokens], max_rows: int
) -> Iterator[Finished]:
    draws: dict[Tokens, deque[Draw]] = {}
    for draw, tokens in prompts.items():
        draws.setdefault(tokens, deque()).append(draw)
    for group in decoder.groups(list(draws)):
        batch = _Batch(decoder, writer, [_Prompt(p, draws[p], Span()) for p in group], max_rows)
        while batch.slots or batch.waiting:
            if finished := batch.advance():
                yield finished
        del batch  # its pools are freed before the next group measures free memory


class _Batch:
    def __init__(self, decoder: Decoder, writer: Writer, prompts: list[_Prompt], max_rows: int):
        self._decoder, self._writer = decoder, writer
        self._step = Replayer(decoder.step) if decoder.replays else decoder.step
        self.waiting = deque(prompts)
        self.slots: list[_Slot] = []
        self._loaded: dict[_Prompt, None] = {}
        draws = [draw for prompt in prompts for draw in prompt.waiting]
        sample_pages = pages_for(max(draw.job.settings.max_gen_toks for draw in draws))
        prompt_pages = pages_for(max(decoder.stored_length(prompt.tokens) for prompt in prompts))
        device = decoder.model.device
        affordable = free_bytes(device) // ((sample_pages + prompt_pages) * decoder.page_bytes)
        self._size = max(1, min(max_rows, len(draws), affordable))
        self._samples = Pool(decoder.layers, self._size * sample_pages, device)
        self._prompts = Pool(decoder.layers, min(self._size, len(prompts)) * prompt_pages, device)

    @torch.inference_mode()
    def advance(self) -> Finished:
        # Waiting for a few free places lets the joining prompts share one pass.
        if self.waiting and (self._size - len(self.slots)) * 8 >= self._size:
            self._admit()
        rows = [slot.row for slot in self.slots]
        self._writer.advance(rows, self._step(self._next_step()))
        ended = [slot for slot in self.slots if slot.row.done]
        if ended:
            self.slots = [slot for slot in self.slots if not slot.row.done]
            self._release(ended)
        return [self._writer.finish(slot.row) for slot in ended]

    def _admit(self) -> None:
        new = []
        while self.waiting and len(self.slots) < self._size:
            prompt = self.waiting[0]
            if prompt not in self._loaded:
                self._loaded[prompt] = None
                new.append(prompt)
            row = self._writer.start(prompt.waiting.popleft(), prompt.tokens)
            self.slots.append(_Slot(row, prompt, Span()))
            prompt.running += 1
            if not prompt.waiting:
                self.waiting.popleft()
        self._decoder.read([p.tokens for p in new], self._prompts, [p.span for p in new])

    def _next_step(self) -> Step:
        places = self._samples.grow([slot.span for slot in self.slots], [1] * len(self.slots))
        prompt_readers: dict[Span, list[int]] = {prompt.span: [] for prompt in self._loaded}
        for index, slot in enumerate(self.slots):
            prompt_readers[slot.prompt.span].append(index)
        rows = [slot.row for slot in self.slots]
        tokens = [(row.tokens or row.lead)[-1] for row in rows]
        positions = [len(row.lead) + len(row.tokens) - 1 for row in rows]
        return Step(
            tokens=places[0].new_tensor(tokens),
            positions=places[0].new_tensor(positions),
            prompts=self._prompts,
            prompt_table=self._prompts.table(prompt_readers),
            samples=self._samples,
            sample_table=self._samples.table(
                {slot.span: [index] for index, slot in enumerate(self.slots)}
            ),
            places=places,
        )

    def _release(self, ended: list[_Slot]) -> None:
        self._samples.release([slot.span for slot in ended])
        for slot in ended:
            slot.prompt.running -= 1
        spent = [prompt for prompt in self._loaded if not (prompt.running or prompt.waiting)]
        self._prompts.release([prompt.span for prompt in spent])
        for prompt in spent:
            del self._loaded[prompt]
