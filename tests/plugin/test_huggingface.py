import pytest
import transformers
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM

from lm_eval_reasoning.models.hf_fast import FastHF

FLAN = "google/flan-t5-small"
PROMPT = "Answer the following question.\nThe box is red. What colour is the box?"


def answer(lm):
    request = Instance("generate_until", {}, (PROMPT, {"until": [], "max_gen_toks": 5}), 0)
    return lm.generate_until([request])[0]


@pytest.mark.parametrize("kind", [HFLM, FastHF])
def test_flan_t5_answers(kind):
    assert answer(kind(FLAN, device="cpu")) == "red"


def test_a_loaded_flan_t5_answers():
    assert answer(HFLM(transformers.AutoModelForSeq2SeqLM.from_pretrained(FLAN))) == "red"


def test_without_the_patch_it_does_not(monkeypatch):
    for name in ("__init__", "_create_model"):
        monkeypatch.setattr(HFLM, name, getattr(HFLM, name).__wrapped__)
    if answer(HFLM(FLAN, device="cpu")) == "red":
        pytest.skip("this release of transformers does not have the fault")
    assert "red" not in answer(HFLM(FLAN, device="cpu")).split()
