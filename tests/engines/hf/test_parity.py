"""`hf-fast` gives what stock `hf` gives."""

import pytest
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM

from lm_eval_reasoning.engines.hf import attention, causal
from lm_eval_reasoning.models.hf_fast import FastHF

SHOTS = "Q: What is 2 + 2?\nA: It is 4.\n\n" * 3
PROMPTS = [SHOTS + f"Q: {'why ' * n}is it {n}?\nA:" for n in (1, 9, 3, 20, 2, 5)]
PAIRS = [(prompt, option) for prompt in PROMPTS[:3] for option in (" yes", " yet again", " n")]
MIXED = [*PROMPTS, "x", SHOTS, "Another beginning altogether, and a longer one at that."]


def generate(lm, prompts, **settings):
    requests = [
        Instance("generate_until", {}, (prompt, {"until": [], **settings}), 0) for prompt in prompts
    ]
    return lm.generate_until(requests, disable_tqdm=True)


def assert_same_scores(stock, fast, pairs):
    requests = [Instance("loglikelihood", {}, pair, 0) for pair in pairs]
    expected, found = stock.loglikelihood(requests), fast.loglikelihood(requests)
    assert [s[0] for s in found] == pytest.approx([s[0] for s in expected], abs=1e-4)
    assert [s[1] for s in found] == [s[1] for s in expected]


@pytest.mark.parametrize("model_type", sorted(causal.MODEL_TYPES))
def test_every_fast_architecture(stock_and_fast, model_type):
    stock, fast = stock_and_fast(model_type)
    assert fast.engine.describe()["stock_path_because_of"] is None
    assert generate(fast, PROMPTS, max_gen_toks=8) == generate(stock, PROMPTS, max_gen_toks=8)
    assert_same_scores(stock, fast, PAIRS)


@pytest.mark.parametrize("model_type", ["llama", "gpt2"])
def test_rows_leave_and_join_at_different_steps(stock_and_fast, model_type):
    stock, fast = stock_and_fast(model_type)
    stock.batch_size_per_gpu = len(MIXED)
    settings = {"max_gen_toks": 70, "until": ["a", "Z", "7"]}
    expected = generate(stock, MIXED, **settings)
    assert len({len(text) for text in expected}) > 3
    assert generate(fast, MIXED, **settings) == expected


@pytest.mark.parametrize("model_type", ["llama", "t5"])
def test_attention_without_a_kernel_gives_the_same(stock_and_fast, model_type, monkeypatch):
    _, fast = stock_and_fast(model_type)
    expected = generate(fast, MIXED, max_gen_toks=40)
    monkeypatch.setattr(attention, "_attend_within", attention._attend_plainly)
    assert generate(fast, MIXED, max_gen_toks=40) == expected


@pytest.mark.parametrize("model_type", ["llama", "t5"])
def test_bfloat16_agrees_up_to_its_rounding(stock_and_fast, model_type):
    _, fast = stock_and_fast(model_type)
    exact = generate(fast, MIXED, max_gen_toks=2)
    fast.model.bfloat16()
    rounded = generate(fast, MIXED, max_gen_toks=2)
    assert sum(a == b for a, b in zip(exact, rounded, strict=True)) >= len(MIXED) - 3


def test_long_prompts_in_several_groups(stock_and_fast):
    stock, fast = stock_and_fast()
    prompts = [
        start * 60 + f"{n}" * 70 * n for start in ("one prefix ", "another ") for n in (1, 2, 9)
    ]
    assert generate(fast, prompts, max_gen_toks=4) == generate(stock, prompts, max_gen_toks=4)
    assert_same_scores(stock, fast, [(prompt, " so") for prompt in prompts])


def test_overlong_and_empty_contexts_and_rolling_scores(tiny_model):
    model, tokenizer = tiny_model()
    stock, fast = (kind(model, tokenizer=tokenizer, max_length=40) for kind in (HFLM, FastHF))
    assert generate(fast, MIXED, max_gen_toks=5) == generate(stock, MIXED, max_gen_toks=5)
    assert_same_scores(stock, fast, [*PAIRS, ("", "from nothing"), ("a", "b"), ("a", "bc")])
    text = [Instance("loglikelihood_rolling", {}, (SHOTS,), 0)]
    assert fast.loglikelihood_rolling(text) == pytest.approx(stock.loglikelihood_rolling(text))


@pytest.mark.parametrize("model_type", ["t5", "bart"])
def test_seq2seq_gives_exactly_max_gen_toks(stock_and_fast, model_type):
    stock, fast = stock_and_fast(model_type)
    # `hf` pads on the left, which shifts BART's positions.
    stock.batch_size_per_gpu = len(MIXED) if model_type == "t5" else 1
    # Stock `hf` adds the prompt's length to the limit, unless it is told `max_length`.
    expected = generate(stock, MIXED, max_length=41)
    assert len(set(expected)) > 1
    assert generate(fast, MIXED, max_gen_toks=40) == expected
    assert_same_scores(stock, fast, PAIRS)


@pytest.mark.parametrize(
    ("model_type", "changes", "reason"),
    [
        ("mistral", {"sliding_window": 8}, "sliding-window"),
        (
            "qwen2",
            {"sliding_window": 8, "use_sliding_window": True, "max_window_layers": 1},
            "slid",
        ),
        ("mamba", {}, "architecture"),
        ("llama", {"rope_parameters": {"rope_type": "dynamic", "factor": 2.0}}, "dynamic"),
    ],
)
def test_other_architectures_take_the_stock_path(stock_and_fast, model_type, changes, reason):
    stock, fast = stock_and_fast(model_type, **changes)
    assert reason in fast.engine.describe()["stock_path_because_of"]
    assert generate(fast, PROMPTS[:3], max_gen_toks=8) == generate(
        stock, PROMPTS[:3], max_gen_toks=8
    )
    assert_same_scores(stock, fast, PAIRS[:3])


@pytest.mark.parametrize(
    "settings", [{"num_beams": 3}, {"no_repeat_ngram_size": 1}, {"repetition_penalty": 5.0}]
)
def test_other_decoding_settings(stock_and_fast, settings):
    stock, fast = stock_and_fast()
    expected = generate(stock, PROMPTS[:3], max_gen_toks=30, **settings)
    assert expected != generate(stock, PROMPTS[:3], max_gen_toks=30)
    assert generate(fast, PROMPTS[:3], max_gen_toks=30, **settings) == expected


def test_upstream_greedy_text_keeps_the_checkpoints_penalty(stock_and_fast):
    stock, fast = stock_and_fast()
    plain = generate(stock, PROMPTS[:3], max_gen_toks=30)
    stock.model.generation_config.repetition_penalty = 5.0
    expected = generate(stock, PROMPTS[:3], max_gen_toks=30)
    assert generate(fast, PROMPTS[:3], max_gen_toks=30) == expected != plain


@pytest.mark.parametrize("model_type", ["llama", "t5"])
def test_lora_adapters_apply(tiny_model, model_type):
    from peft import LoraConfig, get_peft_model

    model, tokenizer = tiny_model(model_type)
    plain = generate(FastHF(model, tokenizer=tokenizer), PROMPTS[:2], max_gen_toks=8)
    task = "SEQ_2_SEQ_LM" if model_type == "t5" else "CAUSAL_LM"
    model = get_peft_model(
        model, LoraConfig(task_type=task, init_lora_weights=False, lora_alpha=64)
    )
    stock, fast = (kind(model, tokenizer=tokenizer, max_length=512) for kind in (HFLM, FastHF))
    limit = {"max_length": 9} if model_type == "t5" else {"max_gen_toks": 8}
    expected = generate(stock, PROMPTS[:2], **limit)
    assert generate(fast, PROMPTS[:2], max_gen_toks=8) == expected != plain


def test_real_models(smol, flan):
    prompts = [SHOTS + f"Q: What is the capital of {land}?\nA:" for land in ("France", "Japan")]
    pairs = [(prompts[0], " Paris"), (prompts[0], " It is Rome."), (prompts[1], " Tokyo")]
    for stock in (smol, flan, HFLM("distilbert/distilgpt2", device="cpu")):
        fast = FastHF(stock.model, tokenizer=stock.tokenizer)
        limit = {"max_length": 7} if stock is flan else {"max_gen_toks": 6}
        assert generate(fast, prompts, max_gen_toks=6) == generate(stock, prompts, **limit)
        assert_same_scores(stock, fast, pairs)
