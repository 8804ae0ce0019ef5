"""Faster kernels for the same arithmetic."""

import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

# oneDNN is up to twice as fast as the BLAS, which wins only on these numbers of rows, and only with
# the weights as its left operand.
_BLAS_ROWS = range(2, 5)
# oneDNN and torch's wrapper of it each keep 1,024 compiled kernels, one for each number of rows, so
# memory would creep up by 150 MB over a long run. A pass needs a handful.
for _cache_size in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
    os.environ.setdefault(_cache_size, "128")


@contextmanager
def without_cudnn_attention() -> Iterator[None]:
    """It is compiled anew for each shape, which takes 40 ms, and our shapes seldom repeat."""
    was_enabled = torch.backends.cuda.cudnn_sdp_enabled()  # type: ignore[no-untyped-call]
    torch.backends.cuda.enable_cudnn_sdp(False)
    try:
        yield
    finally:
        torch.backends.cuda.enable_cudnn_sdp(was_enabled)


@contextmanager
def fast_kernels(model: nn.Module) -> Iterator[None]:
    """For inference only. Results change by float rounding at most."""
    changed: list[nn.Module] = []
    usable = platform.machine() in ("x86_64", "AMD64") and torch.backends.mkldnn.is_available()  # type: ignore[no-untyped-call]
    for module in model.modules() if usable else ():
        if "forward" in vars(module):
            continue
        if type(module) in (nn.Linear, Conv1D):
            if module.weight.is_cpu and module.weight.dtype == torch.float32:
                vars(module)["forward"] = partial(_linear, module)
                changed.append(module)
        elif type(module).__name__ == "NewGELUActivation":
            vars(module)["forward"] = _gelu
            changed.append(module)
    try:
        with without_cudnn_attention():
            yield
    finally:
        for module in changed:
            del vars(module)["forward"]


def _linear(layer: Any, inputs: Tensor) -> Any:
    if torch.is_grad_enabled() or torch.is_autocast_enabled("cpu"):
        return type(layer).forward(layer, inputs)
    # GPT-2's `Conv1D` is a linear layer that keeps its weights transposed.
    weight = layer.weight.T if type(layer) is Conv1D else layer.weight
    rows = inputs.reshape(-1, inputs.shape[-1])
    if len(rows) in _BLAS_ROWS and weight.is_contiguous():
        outputs = (weight @ rows.T).T.contiguous()
        if layer.bias is not None:
            outputs += layer.bias
    else:
        outputs = torch.ops.mkldnn._linear_pointwise(rows, weight, layer.bias, "none", [], "")
    return outputs.view(*inputs.shape[:-1], len(weight))


def _gelu(inputs: Tensor) -> Tensor:
    return nn.functional.gelu(inputs, approximate="tanh")
