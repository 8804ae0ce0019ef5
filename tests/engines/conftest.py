import pytest
from lm_eval.models.huggingface import HFLM

from lm_eval_reasoning.models.hf_fast import FastHF


@pytest.fixture(scope="session")
def stock_and_fast(tiny_model):
    """Makes stock `hf` and `hf-fast` over the same tiny model."""

    def make(model_type="llama", rows=4, store=None, **changes):
        model, tokenizer = tiny_model(model_type, **changes)
        shared = {"tokenizer": tokenizer, "max_length": 2048}
        return HFLM(model, **shared), FastHF(model, store, max_batch_size=rows, **shared)

    return make
