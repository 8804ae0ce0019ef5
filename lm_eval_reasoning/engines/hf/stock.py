"""The stock path: transformers' own `generate`, for any architecture and any setting."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from more_itertools import chunked
from torch import Tensor
from transformers import GenerationConfig, LogitsProcessorList, StoppingCriteriaList

from lm_eval_reasoning.engines.base import Finished
from lm_eval_reasoning.engines.hf.batches import padded, unwrapped
from lm_eval_reasoning.engines.hf.kernels import without_cudnn_attention
from lm_eval_reasoning.engines.hf.prefixes import Tokens
from lm_eval_reasoning.engines.hf.rows import Row, Writer
from lm_eval_reasoning.engines.types import Draw
from lm_eval_reasoning.errors import UserError

_TOKEN_SETTINGS = ("bos_token_id", "decoder_start_token_id", "forced_bos_token_id")


def generate_stock(
    lm: Any, writer: Writer, prompts: Mapping[Draw, Tokens], batch_size: int
) -> Iterator[Finished]:
    # Rows with one limit share a batch, so padding never pushes a row past the window.
    batched: dict[int, list[Draw]] = defaultdict(list)
    for draw in sorted(prompts, key=lambda draw: (-len(prompts[draw]), prompts[draw])):
        if draw.job.settings.extra:
            row = writer.start(draw, prompts[draw])
            _generate_alone(lm, writer, row, prompts[draw])
            yield [writer.finish(row)]
        else:
            batched[draw.job.settings.max_gen_toks].append(draw)
    for draws in batched.values():
        for batch in chunked(draws, batch_size):
            rows = [writer.start(draw, prompts[draw]) for draw in batch]
            _generate_batch(lm, writer, rows, [prompts[draw] for draw in batch])
            yield [writer.finish(row) for row in rows]


def _generate_batch(lm: Any, writer: Writer, rows: list[Row], prompts: list[Tokens]) -> None:
    """The writer picks each token, and greedy search is left only that one to take."""

    def choose(_: Tensor, logits: Tensor) -> Tensor:
        active = [index for index, row in enumerate(rows) if not row.done]
        forced = torch.zeros_like(logits)
        # On some accelerators `generate` looks at `done` one step late.
        if active:
            forced[active, writer.advance([rows[index] for index in active], logits[active])] = 1
        return forced

    def done(tokens: Tensor, *_: Any, **__: Any) -> Tensor:
        return torch.tensor([row.done for row in rows], device=tokens.device)

    _generate(
        lm,
        writer,
        prompts,
        max_new_tokens=rows[0].draw.job.settings.max_gen_toks,
        logits_processor=LogitsProcessorList([choose]),
        stopping_criteria=StoppingCriteriaList([done]),
    )


def _generate_alone(lm: Any, writer: Writer, row: Row, prompt: Tokens) -> None:
    """Beams and other settings that only transformers knows. Alone, so the seed decides all."""
    settings, start = row.draw.job.settings, len(row.lead)
    if unknown := [name for name in settings.extra if not hasattr(GenerationConfig(), name)]:
        raise UserError(f"transformers has no generation setting '{unknown[0]}'. Remove it.")
    arguments: dict[str, Any] = {"repetition_penalty": float(settings.repetition_penalty)}
    if "max_length" not in settings.extra:
        arguments["max_new_tokens"] = settings.max_gen_toks
    if not settings.greedy:
        arguments |= {
            "do_sample": True,
            "temperature": settings.temperature,
            "top_p": settings.top_p,
            "top_k": settings.top_k,
            "min_p": settings.min_p or None,
        }

    def done(tokens: Tensor, *_: Any, **__: Any) -> Tensor:
        stops = [writer.meets_stop(beam, settings.until) for beam in tokens[:, start:].tolist()]
        return torch.tensor(stops, device=tokens.device)

    arguments["stopping_criteria"] = StoppingCriteriaList([done])
    with torch.random.fork_rng(devices=[lm.device] if lm.device.type == "cuda" else []):
        torch.manual_seed(row.draw.seed)
        output = _generate(lm, writer, [prompt], **arguments | settings.extra)
    logits = _replay(lm, prompt, output)[start - 1 :] if writer.details else None
    for step, token in enumerate(output[0, start:].tolist()):
        writer.append([row], [token], None if logits is None else logits[step : step + 1])
        if token in writer.end_tokens:
            break


@torch.no_grad()
def _replay(lm: Any, prompt: Tokens, output: Tensor) -> Any:
    """The raw logits along a finished sequence."""
    if lm.backend == "causal":
        return lm.model(input_ids=output[:, :-1]).logits[0]
    encoder_input = torch.tensor([prompt], device=lm.device)
    return lm.model(input_ids=encoder_input, decoder_input_ids=output[:, :-1]).logits[0]


@torch.no_grad()
def _generate(lm: Any, writer: Writer, prompts: Sequence[Tokens], **arguments: Any) -> Any:
    tokens, mask = padded(prompts, lm.tokenizer.pad_token_id, lm.device, lm.backend == "causal")
    mixed = lm.mixed_precision_dtype
    with (
        _without_checkpoint_defaults(lm, writer),
        without_cudnn_attention(),
        torch.autocast(lm.device.type, mixed, enabled=mixed is not None),
    ):
        return lm.model.generate(input_ids=tokens, attention_mask=mask, **arguments)


@contextmanager
def _without_checkpoint_defaults(lm: Any, writer: Writer) -> Iterator[None]:
    """`generate` fills whatever a call leaves out from the model's own generation config."""
    model = unwrapped(lm.model)
    original = model.generation_config
    model.generation_config = GenerationConfig(
        eos_token_id=sorted(writer.end_tokens),
        pad_token_id=lm.tokenizer.pad_token_id,
        use_cache=True,
        **{name: getattr(original, name, None) for name in _TOKEN_SETTINGS},
    )
    try:
        yield
    finally:
        model.generation_config = original
