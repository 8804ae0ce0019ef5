"""The paper runs its models in 4 and 8 bits, with keywords that transformers 5 no longer takes."""

from importlib.util import find_spec

import pytest
from lm_eval.models.huggingface import HFLM
from transformers import AutoModelForCausalLM

from lm_eval_reasoning.errors import MissingExtraError
from lm_eval_reasoning.models.hf_fast import FastHF
from lm_eval_reasoning.plugin import huggingface

NF4 = {"load_in_4bit": True, "bnb_4bit_quant_type": "nf4"}


def test_transformers_alone_rejects_the_keyword(tiny_checkpoint):
    with pytest.raises(TypeError, match="load_in_4bit"):
        AutoModelForCausalLM.from_pretrained(tiny_checkpoint, load_in_4bit=True)


def test_the_keywords_reach_transformers_as_a_config(tiny_checkpoint, monkeypatch):
    configs, load = [], AutoModelForCausalLM.from_pretrained

    def load_unquantized(name, quantization_config, **arguments):
        configs.append(quantization_config)
        return load(name, **arguments)

    monkeypatch.setattr(huggingface, "find_spec", lambda name: True)
    monkeypatch.setattr(AutoModelForCausalLM, "from_pretrained", load_unquantized)
    for arguments in (NF4, {"load_in_8bit": True}, {"load_in_4bit": False}):
        HFLM(tiny_checkpoint, device="cpu", **arguments)
    four, eight, plain = configs
    assert (four.quantization_method(), eight.quantization_method()) == ("nf4", "llm_int8")
    assert plain is None


def test_a_missing_bitsandbytes_is_named(tiny_checkpoint, monkeypatch):
    monkeypatch.setattr(huggingface, "find_spec", lambda name: None)
    with pytest.raises(MissingExtraError, match="bitsandbytes"):
        HFLM(tiny_checkpoint, device="cpu", **NF4)


@pytest.mark.skipif(not find_spec("bitsandbytes"), reason="needs bitsandbytes")
@pytest.mark.parametrize(
    ("bits", "layer"), [(NF4, "Linear4bit"), ({"load_in_8bit": True}, "Linear8bitLt")]
)
def test_a_quantized_model_gives_every_measure(run, first_word_nli, bits, layer):
    model = FastHF("HuggingFaceTB/SmolLM2-135M-Instruct", device="cpu", dtype="float32", **bits)
    assert type(model.engine.lm.model.model.layers[0].mlp.up_proj).__name__ == layer
    options = first_word_nli | {"num_samples": 2}
    metrics, _, _ = run(model, options, limit=1, gen_kwargs="max_gen_toks=2")
    assert metrics["coherent_persuasion"] > 0
