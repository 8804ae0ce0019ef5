"""Faster kernels for the same arithmetic."""

import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor, nn

# Below this many rows the BLAS is up to twice as fast with the weights as its left operand.
_FEW_ROWS = 96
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
        if type(module) is nn.Linear:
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


def _linear(layer: nn.Linear, inputs: Tensor) -> Tensor:
    if torch.is_grad_enabled() or torch.is_autocast_enabled("cpu"):
        return nn.Linear.forward(layer, inputs)
    rows = inputs.reshape(-1, inputs.shape[-1])
    if len(rows) > _FEW_ROWS:
        outputs: Tensor = torch.ops.mkldnn._linear_pointwise(
            rows, layer.weight, layer.bias, "none", [], ""
        )
    else:
        outputs = (layer.weight @ rows.T).T.contiguous()
        if layer.bias is not None:
            outputs += layer.bias
    return outputs.view(*inputs.shape[:-1], layer.out_features)


def _gelu(inputs: Tensor) -> Tensor:
    return nn.functional.gelu(inputs, approximate="tanh")
