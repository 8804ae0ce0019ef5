"""Checkpoints in torch's format from before 1.6, which torch's restricted loader refuses."""

import io
import json
import os
from argparse import Namespace

import pytest
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st

from lm_eval_reasoning.engines.hf.checkpoints import load_pretrained
from lm_eval_reasoning.engines.hf.pickles import read_pickle
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.models.hf_fast import FastHF
from lm_eval_reasoning.retrieval.loading import load_retriever

TYPES = [torch.float32, torch.float16, torch.bfloat16, torch.float64, torch.int64, torch.bool]
SIZES = {"vocab_size": 30, "hidden_size": 8, "intermediate_size": 8}
SIZES |= {"num_hidden_layers": 1, "num_attention_heads": 2}


def unzipped(content):
    file = io.BytesIO()
    torch.save(content, file, _use_new_zipfile_serialization=False)
    return file.getvalue()


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("pickles") / "old.pt"

    def read(content):
        path.write_bytes(content)
        return read_pickle(path)

    return read


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.sampled_from(TYPES), st.lists(st.integers(0, 5), max_size=3))))
def test_tensors_and_their_views_come_back(read, kinds):
    torch.manual_seed(0)
    whole = [(torch.randn(shape) * 9).to(dtype) for dtype, shape in kinds]
    views = [tensor.transpose(0, -1)[1::2] for tensor in whole if tensor.ndim]
    saved = {"whole": whole, "views": views, "parameter": torch.nn.Parameter(torch.randn(3))}
    found = read(unzipped(saved | {"args": Namespace(name="é")}))
    assert found.pop("args") == Namespace(name="é")
    torch.testing.assert_close(found, saved, rtol=0, atol=0)


def test_a_file_cut_off_anywhere_is_refused(read):
    whole = unzipped({"a": torch.ones(3), "b": torch.arange(2)})
    for end in range(len(whole)):
        with pytest.raises(UserError):
            read(whole[:end])


@pytest.mark.parametrize("place", range(2), ids=["storage", "tensor"])
@pytest.mark.parametrize("length", [b"K\x4e", b"J\xff\xff\xff\x7f"], ids=["one more", "8 GB"])
def test_a_length_past_the_stored_bytes_is_refused(read, place, length):
    head, marker, tail = unzipped({"a": torch.ones(77)}).partition(b"cpu")
    parts, lengths = tail.split(b"K\x4d"), [b"K\x4d"] * 2
    lengths[place] = length
    with pytest.raises(UserError, match="cannot be read"):
        read(head + marker + parts[0] + lengths[0] + parts[1] + lengths[1] + parts[2])


def test_code_does_not_run(read, tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(UserError, match="could run any code"):
        read(unzipped({"a": MakesFolder()}))
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("stored", "loader", "options"),
    [
        ("BertForMaskedLM", "AutoModel", {}),
        ("DPRQuestionEncoder", "DPRQuestionEncoder", {}),
        ("BertForSequenceClassification", "AutoModelForSequenceClassification", {}),
        (
            "BertForSequenceClassification",
            "AutoModelForSequenceClassification",
            {"id2label": dict(enumerate("abc")), "ignore_mismatched_sizes": True},
        ),
    ],
)
def test_an_old_folder_loads_as_a_new_one_does(tmp_path, stored, loader, options):
    kind = getattr(transformers, stored)
    saved = kind(kind.config_class(**SIZES)).half()
    saved.save_pretrained(tmp_path)

    def load():
        torch.manual_seed(0)
        model, report = load_pretrained(
            getattr(transformers, loader),
            str(tmp_path),
            dtype=torch.float32,
            output_loading_info=True,
            trust_remote_code=False,
            **options,
        )
        facts = type(model), model.name_or_path, model.config.to_dict(), report["missing_keys"]
        return model.state_dict(), facts

    new_weights, new_facts = load()
    (tmp_path / "model.safetensors").unlink()
    (tmp_path / "pytorch_model.bin").write_bytes(unzipped(saved.state_dict()))
    weights, facts = load()
    assert facts == new_facts
    torch.testing.assert_close(weights, new_weights, rtol=0, atol=0)


@pytest.mark.skipif(torch.__version__ < "2.16", reason="an older torch may read the format")
def test_other_libraries_refusal_is_explained(tiny_model, tmp_path):
    model, tokenizer = tiny_model()
    for part in (model.config, tokenizer):
        part.save_pretrained(tmp_path)
    (tmp_path / "pytorch_model.bin").write_bytes(unzipped(model.state_dict()))
    with pytest.raises(UserError, match="saved as safetensors"):
        FastHF(str(tmp_path), device="cpu")
    module = {"idx": 0, "name": "0", "path": "", "type": "sentence_transformers.models.Transformer"}
    (tmp_path / "modules.json").write_text(json.dumps([module]))
    with pytest.raises(UserError, match="saved as safetensors"):
        load_retriever(str(tmp_path), None, "cpu")
