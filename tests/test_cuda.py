"""A GPU gives what a CPU gives. The models are tiny and random, and nothing is downloaded."""

import copy
import json
import math
import re
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from lm_eval.api.registry import get_model
from lm_eval.models.huggingface import HFLM

from lm_eval_reasoning.cli import main
from lm_eval_reasoning.engines.adapters import engine_for
from lm_eval_reasoning.engines.hf import causal
from lm_eval_reasoning.engines.types import Detail, Settings
from lm_eval_reasoning.models.hf_fast import FastHF
from lm_eval_reasoning.retrieval.index.search import CorpusIndex, CorpusRetriever

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")

GPU = "cuda"
REFERENCE = Path(__file__).parent / "models/reference"
SHOTS = "Q: What is 2 + 2?\nA: It is 4.\n\n" * 3
PROMPTS = [SHOTS + f"Q: {'why ' * n}is it {n}?\nA:" for n in (1, 9, 3, 60, 2, 5, 30, 17)]
PAIRS = [(prompt, option) for prompt in PROMPTS for option in (" yes", " yet again", " n")]
WRITING = ["entailmentbank_qa", "strategyqa_qa_gen"]
RANKING = ["strategyqa_qa", "entailmentbank_lm"]
BLANKS = ["entailmentbank_mask"]
OTHERS = ["romqa_open", "romqa_closed", "nli4ct_test", "dynamicqa_temporal", "llemma_math_500"]


@pytest.fixture(autouse=True)
def without_hub_kernels(monkeypatch):
    """Or transformers downloads kernels when it loads a model on a GPU."""
    monkeypatch.setenv("USE_HUB_KERNELS", "0")


@pytest.fixture
def replays(monkeypatch):
    """The graph of each replay."""
    graphs, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda g: graphs.append(g) or replay(g))
    return graphs


def fast_on(device, model, tokenizer, dtype=torch.float32, **arguments):
    moved = copy.deepcopy(model).to(device, dtype)
    return FastHF(moved, tokenizer=tokenizer, max_length=2048, **arguments).engine


def written(engine, settings, count=1, prompts=PROMPTS):
    drawn = engine.sample_each(prompts, settings, count, Detail.TOKEN_LOGPROBS)
    samples = [sample for own in drawn for sample in own]
    return [s.text for s in samples], [p for s in samples for p in s.token_logprobs]


def logprobs(engine):
    return np.array([score.logprob for score in engine.score(PAIRS)])


@pytest.mark.parametrize(
    ("model_type", "changes"),
    [
        *((name, {}) for name in [*sorted(causal.MODEL_TYPES), "t5", "bart"]),
        ("mistral", {"sliding_window": 8}),
        ("llama", {"head_dim": 10}),
    ],
)
def test_every_architecture_writes_and_scores_alike(tiny_model, model_type, changes):
    model, tokenizer = tiny_model(model_type, **changes)
    cpu, gpu = (fast_on(device, model, tokenizer, max_batch_size=5) for device in ("cpu", GPU))
    sampled = Settings(12, temperature=0.8, top_p=0.9, repetition_penalty=1.2, seed=1)
    for settings, count in ((Settings(40, ("a", "Z")), 1), (sampled, 3)):
        texts, chosen = written(cpu, settings, count)
        assert written(gpu, settings, count) == (texts, pytest.approx(chosen, abs=2e-3))
    assert logprobs(gpu) == pytest.approx(logprobs(cpu), abs=2e-3)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("model_type", ["llama", "gpt2", "t5"])
def test_16_bits_round_no_worse_than_on_stock_hf(tiny_model, model_type, dtype):
    model, tokenizer = tiny_model(model_type)
    exact, fast = fast_on("cpu", model, tokenizer), fast_on(GPU, model, tokenizer, dtype)
    stock = engine_for(HFLM(fast.lm.model, tokenizer=tokenizer, max_length=2048))
    prompts = [f"{prompt} {n}" for prompt in PROMPTS for n in range(20)]

    def first_tokens(engine):
        return np.array(written(engine, Settings(1), prompts=prompts)[1])

    for measure in (logprobs, first_tokens):
        ours, theirs = (abs(measure(engine) - measure(exact)).mean() for engine in (fast, stock))
        assert ours < 2 * theirs


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("model_type", ["llama", "t5"])
def test_a_run_repeats_to_the_last_bit(tiny_model, model_type, dtype):
    engine = fast_on(GPU, *tiny_model(model_type), dtype)
    first, second = (written(engine, Settings(100, temperature=1.0, seed=1), 40) for _ in range(2))
    assert first == second


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("model_type", [*sorted(causal.MODEL_TYPES), "t5"])
def test_steps_are_replayed(tiny_model, replays, model_type, dtype):
    engine = fast_on(GPU, *tiny_model(model_type), dtype)
    _, chosen = written(engine, Settings(150, temperature=1.0, seed=1), 8)
    assert np.isfinite(chosen).all()
    if model_type not in ("mixtral", "qwen3_moe"):
        assert len(replays) > 140


@pytest.mark.parametrize("model_type", ["llama", "t5"])
def test_replays_follow_rows_that_leave_and_join(tiny_model, replays, model_type):
    model, tokenizer = tiny_model(model_type)
    cpu, gpu = (fast_on(device, model, tokenizer, max_batch_size=80) for device in ("cpu", GPU))
    settings = Settings(200, ("a", "Z"), temperature=1.5, seed=1)
    texts, chosen = written(cpu, settings, 14)
    assert written(gpu, settings, 14) == (texts, pytest.approx(chosen, abs=2e-3))
    assert 1 < len(set(replays)) < len(replays) / 10


@pytest.mark.parametrize("model_type", ["llama", "t5"])
def test_replays_apply_lora_adapters(tiny_model, replays, model_type):
    from peft import LoraConfig, get_peft_model

    model, tokenizer = tiny_model(model_type)
    plain, _ = written(fast_on("cpu", model, tokenizer), Settings(20))
    task = "SEQ_2_SEQ_LM" if model_type == "t5" else "CAUSAL_LM"
    model = get_peft_model(model, LoraConfig(task_type=task, init_lora_weights=False))
    texts, chosen = written(fast_on("cpu", model, tokenizer), Settings(20))
    found = written(fast_on(GPU, model, tokenizer), Settings(20))
    assert found == (texts, pytest.approx(chosen, abs=2e-3))
    assert texts != plain
    assert len(replays) > 10


class Waiting(torch.nn.SiLU):
    def forward(self, inputs):
        return super().forward(inputs) * min(1.0, 1 + inputs.abs().max().item())


class OffStream(torch.nn.SiLU):
    """Stands in for a kernel that a recording leaves out."""

    def forward(self, inputs):
        return inputs if torch.cuda.is_current_stream_capturing() else super().forward(inputs)


@pytest.mark.parametrize("activation", [Waiting, OffStream])
def test_a_step_that_cannot_be_recorded_runs_plainly(tiny_model, activation):
    model, tokenizer = tiny_model()
    expected, _ = written(fast_on("cpu", model, tokenizer), Settings(20))
    model.model.layers[0].mlp.act_fn = activation()
    assert written(fast_on(GPU, model, tokenizer), Settings(20))[0] == expected


class TooLarge(torch.nn.SiLU):
    """Asks for more memory than a GPU has, in the first recording only."""

    has_asked = False

    def forward(self, inputs):
        if torch.cuda.is_current_stream_capturing() and not self.has_asked:
            self.has_asked = True
            inputs.new_empty(2**40)
        return super().forward(inputs)


def test_a_run_goes_on_when_memory_runs_out_in_a_recording(tiny_model, replays, caplog):
    model, tokenizer = tiny_model()
    expected, _ = written(fast_on("cpu", model, tokenizer), Settings(20))
    model.model.layers[0].mlp.act_fn = TooLarge()
    assert written(fast_on(GPU, model, tokenizer), Settings(20))[0] == expected
    assert "Memory ran out" in caplog.text
    assert len(replays) > 10


def test_a_hook_sees_every_step(tiny_model):
    engine, steps = fast_on(GPU, *tiny_model()), []
    engine.lm.model.lm_head.register_forward_hook(lambda *a: steps.append(a[2].shape[1]))
    _, chosen = written(engine, Settings(20))
    assert sum(steps) == len(chosen)


def test_a_run_goes_on_when_the_gpus_memory_runs_out(tiny_model, caplog):
    engine = fast_on(GPU, *tiny_model(head_dim=256))
    prompts = [f"{n} {SHOTS * 4}" for n in range(256)]
    expected, _ = written(engine, Settings(4), prompts=prompts)
    torch.cuda.empty_cache()
    allowed = torch.cuda.memory_reserved() + 2**28
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.mem_get_info()[1])
    try:
        assert written(engine, Settings(4), prompts=prompts)[0] == expected
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert "Memory ran out" in caplog.text


@pytest.fixture(scope="module")
def saved(tiny_model, tmp_path_factory):
    """The folders of a causal model, a T5, an encoder, and two classifiers."""
    root = tmp_path_factory.mktemp("models")
    llama, tokenizer = tiny_model(max_position_embeddings=4096)
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    sizes |= {"vocab_size": 259, "intermediate_size": 32, "initializer_range": 0.5}

    def classifier(*names):
        config = transformers.BertConfig(id2label=dict(enumerate(names)), **sizes)
        return transformers.BertForSequenceClassification(config)

    models = {"llama": llama, "t5": tiny_model("t5")[0], "bart": tiny_model("bart")[0]}
    models["encoder"] = transformers.BertModel(transformers.BertConfig(**sizes))
    models |= {"nli": classifier("entailment", "neutral"), "yes": classifier("no", "yes")}
    for name, model in models.items():
        model.save_pretrained(root / name)
        tokenizer.save_pretrained(root / name)
    return {name: str(root / name) for name in models}


def leaves(value):
    if isinstance(value, dict):
        value = list(value.values())
    return (
        [leaf for v in value for leaf in leaves(v)] if isinstance(value, list | tuple) else [value]
    )


@pytest.mark.parametrize(
    ("system", "arguments", "tasks"),
    [
        ("hf", "pretrained={llama}", WRITING + RANKING + BLANKS + OTHERS),
        ("hf-fast", "pretrained={llama}", WRITING + RANKING + BLANKS + OTHERS),
        ("hf-fast", "pretrained={t5}", WRITING + RANKING + BLANKS + OTHERS),
        ("rag", "pretrained={t5},retriever={encoder},k=2", WRITING + RANKING + BLANKS),
        ("fid", "pretrained={t5},retriever={encoder},k=2", WRITING + RANKING + BLANKS),
        ("atlas", "pretrained={t5},retriever={encoder},k=2", WRITING + RANKING + BLANKS),
        ("dsp", "pretrained={llama},retriever={encoder},k=2", WRITING),
        ("knnlm", "pretrained={llama}", WRITING + RANKING + BLANKS),
        ("knnlm", "pretrained={reference}/fairseq/checkpoint.pt", RANKING + BLANKS),
        (
            "realm",
            "pretrained={reference}/realm-openqa,masked_lm={reference}/realm-encoder",
            WRITING[:1] + RANKING + BLANKS,
        ),
        ("classifier", "pretrained={yes},max_length=500", ["romqa_closed"]),
        ("debate", "pretrained={llama},agents=2,rounds=2", ["llemma_math_500"]),
    ],
)
def test_every_system_logs_the_same(evaluate, saved, system, arguments, tasks):
    arguments = arguments.format(reference=REFERENCE, **saved)
    options = {"data": "sample", "nli_model": saved["nli"], "num_samples": 3}

    def logged(device):
        model = get_model(system).create_from_arg_string(arguments, {"device": device})
        results = evaluate(model, tasks, options, limit=3, gen_kwargs={"max_gen_toks": 6})
        rows = [row for own in results["samples"].values() for row in own]
        assert not any(row["trace"].get("error") for row in rows)
        return leaves([[row["resps"], row["trace"]] for row in rows])

    expected = logged("cpu")
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    assert logged(GPU) == [
        pytest.approx(value, rel=1e-3, abs=1e-3) if type(value) is float else value
        for value in expected
    ]
    assert torch.cuda.max_memory_allocated() > before


def test_an_index_built_on_a_gpu_ranks_the_same(saved, tmp_path):
    corpus = tmp_path / "corpus.jsonl"
    corpus.write_text("".join(json.dumps({"text": text}) + "\n" for text in PROMPTS))
    found = []
    for device in ("cpu", GPU):
        flags = ["--retriever", saved["encoder"], "--device", device]
        assert main(["index", str(corpus), "--output_path", str(tmp_path / device), *flags]) == 0
        retriever = CorpusRetriever(CorpusIndex(tmp_path / device), None, None, device)
        found += retriever.hits([("why is it?", 4)]).values()
    assert found[0].ids == found[1].ids
    assert found[0].scores == pytest.approx(found[1].scores, rel=1e-3)


@pytest.mark.parametrize("bits", [4, 8])
def test_a_quantized_model_scores_as_on_stock_hf(tiny_model, tmp_path, bits):
    pytest.importorskip("bitsandbytes")
    sizes = {"hidden_size": 128, "intermediate_size": 128, "head_dim": 32}
    for part in tiny_model(initializer_range=0.05, **sizes):
        part.save_pretrained(tmp_path)
    arguments = {"device": GPU, "dtype": "float16", f"load_in_{bits}bit": True}
    stock, fast = engine_for(HFLM(str(tmp_path), **arguments)), FastHF(str(tmp_path), **arguments)
    assert any(re.match(f"Linear{bits}bit", type(m).__name__) for m in fast.model.modules())
    assert logprobs(fast.engine) == pytest.approx(logprobs(stock), abs=0.2)
    firsts = [written(engine, Settings(1))[1] for engine in (fast.engine, stock)]
    assert firsts[0] == pytest.approx(firsts[1], abs=0.05)


@pytest.mark.parametrize("lora", [None, {"rank": 8}])
@pytest.mark.parametrize("precision", ["float32", "bfloat16", "float16"])
def test_training_lowers_the_loss_in_each_precision(saved, tmp_path, precision, lora):
    from accelerate.state import AcceleratorState

    AcceleratorState._reset_state(reset_partial_state=True)
    changes = {"pretrained": saved["bart"], "metadata": {"data": "sample"}, "lora": lora}
    changes |= {"precision": precision, "learning_rate": 0.01, "epochs": 40, "log_every": 10}
    changes |= {"validate_every": 40, "max_length": 256}
    flags = ["--output_path", str(tmp_path), "--set", json.dumps(changes)]
    try:
        assert main(["train", "nli4ct-flan-t5", *flags]) == 0
    finally:
        AcceleratorState._reset_state(reset_partial_state=True)
    points = map(json.loads, (tmp_path / "curves.jsonl").read_text().splitlines())
    first, *_, last = (point["loss"] for point in points if "loss" in point)
    assert math.isfinite(first)
    assert last < 0.9 * first
