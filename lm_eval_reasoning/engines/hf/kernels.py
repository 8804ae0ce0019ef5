"""Faster CPU kernels for the same float32 arithmetic."""

import platform
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import torch
from torch import Tensor, nn

# Up to this many rows the BLAS is as much as twice as fast with the weights as its left operand.
_FEW_ROWS = 96
# Packing a layer's weights and restoring them costs about what it saves in this many calls.
_CALLS_BEFORE_PACKING = 12


@contextmanager
def fast_cpu_kernels(model: nn.Module, pack: bool = False) -> Iterator[None]:
    """For inference only. Results change by float rounding at most.

    `pack` is for models that never read a linear layer's `weight` themselves: inside the block it
    may be empty. It is restored exactly.
    """
    usable = platform.machine() in ("x86_64", "AMD64") and torch.backends.mkldnn.is_available()  # type: ignore[no-untyped-call]
    users = Counter(id(weight) for _, weight in model.named_parameters(remove_duplicate=False))
    with ExitStack() as undo:
        for module in model.modules() if usable else ():
            forward: Callable[[Tensor], Tensor]
            if "forward" in vars(module):
                continue
            if type(module) is nn.Linear and _is_cpu_float32(module.weight):
                forward = _Linear(module, may_pack=pack and users[id(module.weight)] == 1)
                undo.callback(forward.unpack)
            elif type(module).__name__ == "NewGELUActivation":
                forward = partial(nn.functional.gelu, approximate="tanh")
            else:
                continue
            vars(module)["forward"] = forward
            undo.callback(vars(module).pop, "forward")
        yield


def _is_cpu_float32(weight: Tensor) -> bool:
    return weight.is_cpu and weight.dtype == torch.float32


class _Linear:
    """A linear layer whose weights go into oneDNN's layout once it is decoding steadily."""

    def __init__(self, layer: nn.Linear, may_pack: bool) -> None:
        self._layer, self._may_pack = layer, may_pack
        self._small_calls = 0
        self._packed: Tensor | None = None

    def __call__(self, inputs: Tensor) -> Tensor:
        layer = self._layer
        if torch.is_grad_enabled() or torch.is_autocast_enabled("cpu"):
            self.unpack()
            return nn.Linear.forward(layer, inputs)
        if self._packed is not None:
            return _onednn_linear(inputs, self._packed, layer.bias)
        rows = inputs.reshape(-1, inputs.shape[-1])
        if len(rows) > _FEW_ROWS:
            return _onednn_linear(inputs, layer.weight, layer.bias)
        outputs = (layer.weight @ rows.T).T.contiguous()
        if layer.bias is not None:
            outputs += layer.bias
        self._small_calls += 1
        if self._may_pack and self._small_calls == _CALLS_BEFORE_PACKING:
            self._pack()
        return outputs.view(*inputs.shape[:-1], layer.out_features)

    @torch.inference_mode(False)
    def _pack(self) -> None:
        weight = self._layer.weight
        self._packed = torch.ops.mkldnn._reorder_linear_weight(weight.data, 32)
        # The packed copy takes the original's place, so memory does not double.
        weight.data = weight.data.new_empty(0)

    @torch.inference_mode(False)
    def unpack(self) -> None:
        if self._packed is not None:
            self._layer.weight.data, self._packed = self._packed.to_dense(), None


def _onednn_linear(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    outputs: Tensor = torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")
    return outputs
