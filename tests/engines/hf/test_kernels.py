import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from transformers.pytorch_utils import Conv1D

from lm_eval_reasoning.engines.hf.kernels import fast_kernels

LAYERS = {
    "linear": nn.Linear,
    "no bias": lambda inputs, outputs: nn.Linear(inputs, outputs, bias=False),
    "conv1d": lambda inputs, outputs: Conv1D(outputs, inputs),
}
WIDTHS = st.sampled_from([1, 3, 16, 70])


def random_layer(kind, inputs, outputs):
    torch.manual_seed(0)
    layer = LAYERS[kind](inputs, outputs)
    for parameter in layer.parameters():
        nn.init.normal_(parameter)
    return layer


@pytest.mark.parametrize("kind", LAYERS)
@given(WIDTHS, WIDTHS, st.lists(st.integers(0, 11), max_size=2), st.booleans())
def test_a_layer_gives_its_own_outputs_at_any_shape(kind, inputs, outputs, leading, strided):
    layer = random_layer(kind, inputs, outputs)
    states = torch.randn(*leading, 2 * inputs)
    states = states[..., ::2] if strided else states[..., :inputs].contiguous()
    with torch.no_grad():
        expected = layer(states.contiguous())
        with fast_kernels(layer):
            torch.testing.assert_close(layer(states), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("kind", LAYERS)
def test_gradients_still_flow(kind):
    layer, states = random_layer(kind, 8, 5), torch.randn(20, 8)
    expected = torch.autograd.grad(layer(states).square().sum(), layer.weight)
    with fast_kernels(layer):
        found = torch.autograd.grad(layer(states).square().sum(), layer.weight)
    torch.testing.assert_close(found, expected)
