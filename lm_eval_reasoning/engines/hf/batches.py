"""Small helpers for feeding a transformers model."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor

Item = TypeVar("Item")


def unwrapped(model: Any) -> Any:
    """The transformers model inside a PEFT one. Its adapter layers are in place there."""
    return model.get_base_model() if hasattr(model, "get_base_model") else model


def padded(
    sequences: Sequence[Sequence[int]], pad: int, device: Any, left: bool = False
) -> tuple[Tensor, Tensor]:
    """Token ids and their attention mask."""
    width = max(map(len, sequences))

    def fill(values: Sequence[int], filler: int) -> list[int]:
        padding = [filler] * (width - len(values))
        return [*padding, *values] if left else [*values, *padding]

    tokens = [fill(sequence, pad) for sequence in sequences]
    mask = [fill([1] * len(sequence), 0) for sequence in sequences]
    return torch.tensor(tokens, device=device), torch.tensor(mask, device=device)


def length_batches(
    items: Iterable[Item], length: Callable[[Item], int], max_tokens: int
) -> Iterator[list[Item]]:
    """Batches of like length, longest first, each of at most `max_tokens` with its padding."""
    batch: list[Item] = []
    for item in sorted(items, key=length, reverse=True):
        if batch and (len(batch) + 1) * length(batch[0]) > max_tokens:
            yield batch
            batch = []
        batch.append(item)
    if batch:
        yield batch


def tokens_per_pass(device: Any) -> int:
    """Enough tokens to keep the device busy. On a CPU, more only overflow its caches."""
    return 512 if device.type == "cpu" else 8192
