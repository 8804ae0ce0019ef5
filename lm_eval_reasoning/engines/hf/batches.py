"""Small helpers for feeding a transformers model."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torch import Tensor


def unwrapped(model: Any) -> Any:
    """The transformers model inside a PEFT one. Its adapter layers are in place there."""
    return model.get_base_model() if hasattr(model, "get_base_model") else model


def encode_all[Item, Encoded](
    encode: Callable[[Item], Encoded], items: Iterable[Item]
) -> dict[Item, Encoded]:
    """Tokenize each distinct item, on several cores. One core cannot keep a GPU busy."""
    distinct = list(dict.fromkeys(items))
    # The first call changes the tokenizer's settings, which threads cannot do together.
    first = [*map(encode, distinct[:1])]
    with ThreadPoolExecutor(torch.get_num_threads()) as threads:
        return dict(zip(distinct, [*first, *threads.map(encode, distinct[1:])], strict=True))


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


def length_batches[Item](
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
