from types import SimpleNamespace

import pytest
import torch

from lm_eval_reasoning.engines.devices import side_device
from lm_eval_reasoning.errors import UserError


@pytest.fixture
def gpus(monkeypatch):
    def pretend(count):
        monkeypatch.delenv("LOCAL_RANK", raising=False)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: count > 0)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: count)

    return pretend


def test_cuda_falls_back_to_the_cpu(gpus):
    gpus(0)
    assert {side_device(name) for name in (None, "cpu", "cuda", "cuda:0")} == {"cpu"}


def test_each_process_takes_its_own_gpu_unless_another_is_named(gpus, monkeypatch):
    gpus(4)
    names = (None, "cuda:0", "cuda:3", "cpu")
    assert list(map(side_device, names)) == ["cuda", "cuda:0", "cuda:3", "cpu"]
    monkeypatch.setenv("LOCAL_RANK", "2")
    assert list(map(side_device, names)) == ["cuda:2", "cuda:2", "cuda:3", "cpu"]
    assert side_device(None, SimpleNamespace(device=torch.device("cuda:1"))) == "cuda:1"


@pytest.mark.parametrize("name", ["cuda:4", "gpu"])
def test_a_device_that_is_not_there_is_named(gpus, name):
    gpus(4)
    with pytest.raises(UserError, match=f"no device '{name}'"):
        side_device(name)
