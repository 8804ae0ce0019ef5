"""How much memory there is, and going on when it runs out."""

import logging
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import psutil
import torch
from accelerate.utils.memory import clear_device_cache, should_reduce_batch_size

from lm_eval_reasoning.errors import UserError

logger = logging.getLogger(__name__)


def free_bytes(device: Any) -> int:
    """The memory that keys and values may take. The rest is left for activations."""
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return int(0.7 * (torch.cuda.mem_get_info(device)[0] + cached))
    return int(0.5 * psutil.virtual_memory().available)


def shrinking[Key, Value](
    work: Callable[[list[Key], int], Iterator[list[tuple[Key, Value]]]],
    keys: Sequence[Key],
    size: int,
) -> Iterator[list[tuple[Key, Value]]]:
    """Run `work`. When memory runs out, halve its size and go on with what is unfinished."""
    left = dict.fromkeys(keys)
    while left:
        try:
            for finished in work(list(left), size):
                for key, _ in finished:
                    del left[key]
                yield finished
        except Exception as error:
            if not (isinstance(error, torch.OutOfMemoryError) or should_reduce_batch_size(error)):
                raise
            if size == 1:
                raise UserError(
                    "Memory ran out on a single request. Use a smaller model or dtype, or lower "
                    "max_length."
                ) from None
            size //= 2
            logger.warning("Memory ran out. Going on with batches of half the size.")
        else:
            return
        clear_device_cache(garbage_collection=True)
