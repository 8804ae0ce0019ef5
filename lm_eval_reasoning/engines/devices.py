"""Where a retriever or an NLI model runs, beside the language model."""

import os
from typing import Any

import torch

from lm_eval_reasoning.errors import UserError


def check_device(requested: str | None, option: str = "nli_device") -> None:
    """This starts no accelerator, since vLLM may still have to fork."""
    try:
        device = torch.device(requested or "cpu")
        exists = (device.index or 0) < torch.get_device_module(device).device_count()
    except RuntimeError:
        exists = False
    if not exists:
        raise UserError(f"This machine has no device '{requested}'. Set {option} to cpu.")


def side_device(requested: str | None, beside: Any = None) -> str:
    """The requested device, or that of the harness model `beside`, or a GPU if there is one.

    The command line asks for `cuda:0` by default. So, as on `hf`, CUDA falls back to the CPU, and
    each process of a launcher takes its own GPU.
    """
    if requested is None and isinstance(device := getattr(beside, "device", None), torch.device):
        return str(device)
    chosen = requested or "cuda"
    if chosen.startswith("cuda") and not torch.cuda.is_available():
        return "cpu"
    if chosen in ("cuda", "cuda:0") and (rank := os.environ.get("LOCAL_RANK")):
        chosen = f"cuda:{rank}"
    check_device(chosen, "the device")
    return chosen
