"""Drawing tokens so that a row's choice depends on its own seed alone."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from lm_eval_reasoning.engines.types import Settings

_BLOCK = 256


def draw_tokens(
    logits: Tensor, settings: Settings, generators: Sequence[np.random.Generator]
) -> Tensor:
    """A token for each row of float32 logits."""
    if settings.greedy:
        return logits.argmax(-1)
    scaled = logits / settings.temperature
    if 0 < settings.top_k < logits.shape[-1]:
        scaled.masked_fill_(scaled < scaled.topk(settings.top_k).values[:, -1:], -torch.inf)
    probabilities = weights = scaled.softmax(-1)
    if settings.min_p:
        weights = weights * (weights >= settings.min_p * weights.amax(-1, keepdim=True))
    tokens = _race(weights, generators)
    # Sorting the vocabulary for top_p would cost more than a small model's whole step. Instead,
    # a token outside the nucleus is drawn again from the likelier ones, which is exact.
    rows = torch.arange(len(tokens), device=tokens.device)
    while settings.top_p < 1 and len(rows):
        likelier = probabilities > probabilities.gather(1, tokens[rows, None])
        outside = (probabilities * likelier).sum(-1) >= settings.top_p
        rows, probabilities = rows[outside], probabilities[outside]
        weights = weights[outside] * likelier[outside]
        if len(rows):
            tokens[rows] = _race(weights, [generators[row] for row in rows.tolist()])
    return tokens


def _race(weights: Tensor, generators: Sequence[np.random.Generator]) -> Tensor:
    """Sample in proportion to the weights, by the Gumbel-max trick.

    Float rounding almost never changes the winner of such a race, while it often moves a point
    on a cumulative sum to the next token. Racing blocks, then the tokens of the winning block,
    takes a few hundred random numbers in place of one for each token.
    """
    if spare := -weights.shape[1] % _BLOCK:
        weights = torch.nn.functional.pad(weights, (0, spare))
    blocks = weights.view(len(weights), -1, _BLOCK)
    count = blocks.shape[1]
    noise = np.empty((len(generators), count + _BLOCK))
    for generator, own in zip(generators, noise, strict=True):
        generator.standard_exponential(out=own)
    times = torch.from_numpy(noise.astype(np.float32)).to(weights.device).clamp_min(1e-30)
    block = (blocks.sum(-1) / times[:, :count]).argmax(-1)
    within = (
        blocks[torch.arange(len(block), device=block.device), block] / times[:, count:]
    ).argmax(-1)
    return block * _BLOCK + within
