import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM
from scipy.stats import chisquare

from lm_eval_reasoning.engines.adapters import engine_for
from lm_eval_reasoning.engines.hf.causal import CausalDecoder
from lm_eval_reasoning.engines.hf.rows import Writer
from lm_eval_reasoning.engines.hf.sampling import draw_tokens
from lm_eval_reasoning.engines.types import Detail, Draw, Job, Settings
from lm_eval_reasoning.errors import UserError

SAMPLED = Settings(12, temperature=1.0, seed=1)
PROMPTS = [f"A shared beginning, then {'more ' * n}" for n in range(5)]
BOTH = Detail.TOKEN_LOGPROBS | Detail.DISTRIBUTION


def texts(engine, settings=SAMPLED, n=3, prompts=PROMPTS):
    return [[s.text for s in samples] for samples in engine.sample_each(prompts, settings, n)]


def assert_follows(counts, probabilities):
    expected = probabilities.double().numpy()
    expected *= counts.sum() / expected.sum()
    assert counts[expected == 0].sum() == 0
    common = expected >= 5
    rare = (
        ([counts[~common].sum()], [expected[~common].sum()])
        if expected[~common].any()
        else ([], [])
    )
    assert chisquare([*counts[common], *rare[0]], [*expected[common], *rare[1]]).pvalue > 1e-3


@pytest.mark.parametrize(
    "cuts",
    [{}, {"top_p": 0.6}, {"top_k": 20}, {"min_p": 0.1}, {"top_k": 30, "top_p": 0.8, "min_p": 0.05}],
)
def test_tokens_follow_the_distribution_that_transformers_defines(cuts):
    logits = torch.randn(1, 700, generator=torch.Generator().manual_seed(0)) * 1.5
    warped = logits / 0.8
    for name, warper in (("top_k", "TopK"), ("top_p", "TopP"), ("min_p", "MinP")):
        if name in cuts:
            warped = getattr(transformers, f"{warper}LogitsWarper")(cuts[name])(None, warped)
    generators = [np.random.default_rng(seed) for seed in range(8000)]
    tokens = draw_tokens(logits.expand(8000, -1), Settings(1, temperature=0.8, **cuts), generators)
    assert_follows(np.bincount(tokens, minlength=700), warped.softmax(-1)[0])


@pytest.mark.parametrize("fast", [True, False])
def test_samples_follow_the_model_whatever_the_checkpoint_says(stock_and_fast, fast):
    stock, quick = stock_and_fast(rows=500, initializer_range=0.15)
    stock.batch_size_per_gpu = 500
    config = stock.model.generation_config
    config.do_sample, config.top_k, config.top_p, config.repetition_penalty = True, 5, 0.5, 9.0
    engine = quick.engine if fast else engine_for(stock)
    settings = Settings(1, temperature=1.0, seed=0)
    (samples,) = engine.sample_each(["abc"], settings, 3000, Detail.TOKEN_LOGPROBS)
    with torch.no_grad():
        logprobs = (
            stock.model(torch.tensor([stock.tok_encode("abc")])).logits[0, -1].log_softmax(-1)
        )
    # Many bytes decode alike, so tell tokens apart by their log-probability.
    drawn = torch.tensor([sample.token_logprobs[0] for sample in samples])
    tokens = (drawn[:, None] - logprobs).abs().argmin(-1)
    assert len(tokens.unique()) > 150
    assert_follows(np.bincount(tokens, minlength=259), logprobs.exp())


@pytest.mark.parametrize("model_type", ["llama", "t5"])
def test_a_sample_depends_on_seed_prompt_and_number_alone(stock_and_fast, model_type):
    stock, wide = stock_and_fast(model_type, rows=64)
    expected = texts(wide.engine)
    assert len({text for samples in expected for text in samples}) == 15
    assert texts(stock_and_fast(model_type, rows=2)[1].engine) == expected
    assert texts(engine_for(stock), prompts=PROMPTS[:2]) == expected[:2]
    assert texts(wide.engine, n=2, prompts=PROMPTS[3:4]) == [expected[3][:2]]
    assert texts(wide.engine, Settings(12, temperature=1.0, seed=2)) != expected


@pytest.mark.parametrize("extra", ["{}", '{"num_beams": 2}'])
@pytest.mark.parametrize("model_type", ["llama", "t5"])
def test_details_come_from_the_raw_logits(stock_and_fast, model_type, extra, monkeypatch):
    stock, fast = stock_and_fast(model_type)
    # Text that names its tokens, so that the test can run the model along them.
    monkeypatch.setattr(fast.back_end, "tok_decode", lambda tokens: " ".join(map(str, tokens)))
    settings = Settings(6, temperature=0.5, top_k=9, repetition_penalty=2, seed=3, extra_json=extra)
    prompt = stock.tok_encode(PROMPTS[1])
    for sample in fast.engine.sample_each(PROMPTS[1:2], settings, 2, BOTH)[0]:
        tokens = [int(token) for token in sample.text.split()]
        with torch.no_grad():
            if model_type == "t5":
                logits = stock.model(torch.tensor([prompt]), labels=torch.tensor([tokens])).logits[
                    0
                ]
            else:
                logits = stock.model(torch.tensor([prompt + tokens])).logits[
                    0, len(prompt) - 1 : -1
                ]
        chosen = logits.log_softmax(-1)[range(len(tokens)), tokens]
        assert sample.token_logprobs == pytest.approx(chosen.tolist(), abs=1e-4)
        assert sample.distribution == pytest.approx(logits.softmax(-1).mean(0).numpy(), abs=1e-5)


def test_shared_tokens_are_run_once(stock_and_fast):
    stock, fast = stock_and_fast(rows=8)
    fed = []
    embedding = stock.model.get_input_embeddings()
    embedding.register_forward_pre_hook(lambda _, inputs: fed.append(inputs[0].numel()))
    prompts = ["s" * 300 + letter * 11 for letter in "abc"]
    texts(fast.engine, Settings(1, temperature=1.0), n=20, prompts=prompts)
    assert sum(fed) == 300 + 3 * 10 + 3 * 20


def test_a_seq2seq_input_is_encoded_once(stock_and_fast):
    stock, fast = stock_and_fast("t5")
    encoded = []
    stock.model.encoder.register_forward_hook(lambda *call: encoded.append(len(call[2][0])))
    texts(fast.engine, n=10, prompts=PROMPTS[:2])
    fast.loglikelihood([Instance("loglikelihood", {}, ("one input", o), 0) for o in "abcd"])
    assert sum(encoded) == 3


def test_batches_shrink_when_memory_runs_out(stock_and_fast, monkeypatch):
    _, fast = stock_and_fast(rows=16)
    expected, step, limit = texts(fast.engine), CausalDecoder.step, [3]

    def scarce(decoder, batch):
        if len(batch.tokens) > limit[0]:
            raise torch.OutOfMemoryError
        return step(decoder, batch)

    monkeypatch.setattr(CausalDecoder, "step", scarce)
    assert texts(fast.engine) == expected
    limit[0] = 0
    with pytest.raises(UserError, match="Memory ran out"):
        texts(fast.engine)


def test_batches_are_sized_from_free_memory(stock_and_fast, monkeypatch):
    _, fast = stock_and_fast(rows=64)
    widths, step = [], CausalDecoder.step
    monkeypatch.setattr(
        CausalDecoder, "step", lambda d, b: widths.append(len(b.tokens)) or step(d, b)
    )
    # A page is 2 layers x 2 x 32 tokens x 16 features x 4 bytes, and a row needs two.
    monkeypatch.setattr("lm_eval_reasoning.engines.hf.batching.free_bytes", lambda _: 5 * 2 * 8192)
    texts(fast.engine)
    assert max(widths) == 5


def test_an_upstream_task_that_repeats_a_prompt_gets_different_samples(stock_and_fast):
    _, fast = stock_and_fast()
    args = ("same", {"temperature": 1.0, "max_gen_toks": 12})
    first, second = (Instance("generate_until", {}, args, 0) for _ in range(2))
    assert len(set(fast.generate_until([first, first, second, second]))) == 4


def test_the_model_is_left_as_it_was(stock_and_fast):
    stock, fast = stock_and_fast()
    before = {name: weight.clone() for name, weight in stock.model.state_dict().items()}
    texts(fast.engine, Settings(60, temperature=1.0))
    after = stock.model.state_dict()
    assert all(torch.equal(after[name], weight) for name, weight in before.items())
    assert not any("forward" in vars(module) for module in stock.model.modules())
    assert stock.model.config._attn_implementation == "sdpa"


def test_a_checkpoint_with_no_tokenizer_files_is_refused(tiny_model, tmp_path):
    tiny_model("gpt2")[0].save_pretrained(tmp_path)
    assert transformers.AutoTokenizer.from_pretrained(tmp_path).encode("any text") == []
    with pytest.raises(UserError, match="no tokenizer files"):
        engine_for(HFLM(str(tmp_path), device="cpu"))


@pytest.mark.parametrize("as_token", [False, True])
def test_a_stop_string_in_the_thoughts_ends_nothing(stock_and_fast, as_token):
    lm, _ = stock_and_fast()
    lm.think_end_token = lm.tok_encode("|")[0] if as_token else "|"
    writer = Writer(lm, Detail.NONE)
    row = writer.start(Draw(Job("", Settings(50, until=(".",)))), ())
    for token in lm.tok_encode("Hm. So.| Paris. More"):
        if not row.done:
            writer.append([row], [token], None)
    assert lm.tok_decode(row.tokens) == "Hm. So.| Paris."
    assert writer.finish(row)[1].text == "Paris"


PIECES = st.lists(st.sampled_from(["Q", ":", " ", "\n", "é", "漢", "so", " the", "."]), min_size=1)


@pytest.mark.parametrize("model", ["smol", "flan"])
def test_a_row_ends_with_the_token_that_completes_a_stop_string(request, model):
    lm = request.getfixturevalue(model)
    writer = Writer(lm, Detail.NONE)

    @given(PIECES.map("".join), PIECES.map(lambda pieces: "".join(pieces[:2])))
    def check(text, stop):
        tokens = lm.tok_encode(f"so{text}{stop}", add_special_tokens=False)
        starts = [tokens[:end] for end in range(1, len(tokens) + 1)]
        expected = next((own for own in starts if stop in lm.tokenizer.decode(own)), None)
        assert next((own for own in starts if writer.meets_stop(own, [stop])), None) == expected

    check()


def test_scoring_shows_no_progress_when_told_not_to(stock_and_fast, capsys):
    _, fast = stock_and_fast()
    requests = [Instance("loglikelihood", {}, ("one", " two"), 0)]
    capsys.readouterr()
    quiet = fast.loglikelihood(requests, disable_tqdm=True)
    assert capsys.readouterr().err == ""
    assert fast.loglikelihood(requests) == quiet
    assert "Scoring" in capsys.readouterr().err
