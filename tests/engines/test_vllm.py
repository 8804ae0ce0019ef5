"""On real vLLM, beside transformers with the same weights."""

from importlib.util import find_spec

import numpy as np
import pytest
from lm_eval.api.instance import Instance

from lm_eval_reasoning.engines.adapters import engine_for
from lm_eval_reasoning.engines.types import Detail, Draw, Job, Settings
from lm_eval_reasoning.errors import MissingExtraError, UserError
from lm_eval_reasoning.models.vllm_fast import FastVllm

needs_vllm = pytest.mark.skipif(not find_spec("vllm"), reason="vLLM is not installed")
PROMPTS = ["The capital of France is", "One, two, three,"]
SAMPLED = Settings(6, temperature=1.0, seed=1)


@pytest.fixture(scope="module")
def fast():
    arguments = {"dtype": "float32", "max_model_len": 1024, "enforce_eager": True}
    return FastVllm(
        "HuggingFaceTB/SmolLM2-135M-Instruct", batch_size=1, device="cuda:0", **arguments
    )


@pytest.mark.skipif(find_spec("vllm") is not None, reason="vLLM is installed")
def test_a_missing_extra_names_its_install_command():
    with pytest.raises(MissingExtraError, match=r'pip install ".\[vllm\]"'):
        FastVllm("any")


@needs_vllm
def test_greedy_text_and_scores_equal_the_stock_models(fast, smol):
    kwargs = {"until": ["."], "max_gen_toks": 6, "temperature": 0.0}
    requests = [Instance("generate_until", {}, (prompt, kwargs), 0) for prompt in PROMPTS]
    expected = fast.back_end.generate_until(requests)
    assert fast.generate_until(requests) == expected == smol.generate_until(requests)
    assert expected[0] == " Paris"
    pair = [Instance("loglikelihood", {}, (PROMPTS[0], " Paris"), 0)]
    assert fast.loglikelihood(pair)[0][0] == pytest.approx(smol.loglikelihood(pair)[0][0], abs=1e-3)


@needs_vllm
def test_one_request_serves_k_samples_and_each_has_its_own_seed(fast, monkeypatch):
    core = fast.back_end.model.llm_engine
    assert core.vllm_config.cache_config.enable_prefix_caching
    counts, add = [], core.add_request
    monkeypatch.setattr(core, "add_request", lambda *a, **k: counts.append(a[2].n) or add(*a, **k))
    (samples,) = fast.engine.sample_each(PROMPTS[:1], SAMPLED, 6)
    assert counts == [6]
    assert len({sample.text for sample in samples}) > 3
    job = Job(PROMPTS[0], SAMPLED)
    assert fast.engine.sample([Draw(job, n) for n in (1, 4, 5)]) == [samples[n] for n in (1, 4, 5)]


@needs_vllm
def test_details_equal_those_of_transformers(fast, smol):
    details = Detail.TOKEN_LOGPROBS | Detail.DISTRIBUTION
    # With top_k=1 both sample the same text, and the details must ignore the temperature.
    settings = Settings(5, temperature=0.5, top_k=1, seed=0)
    found = engine_for(fast.back_end).sample_each(PROMPTS, settings, 2, details)
    for ours, (expected,) in zip(
        found, engine_for(smol).sample_each(PROMPTS, settings, 1, details), strict=True
    ):
        for sample in ours:
            assert sample.text == expected.text
            assert sample.token_logprobs == pytest.approx(expected.token_logprobs, abs=1e-3)
            assert np.abs(sample.distribution - expected.distribution).sum() < 1e-3


@needs_vllm
def test_a_task_resumes_from_the_store(fast, evaluate, tmp_path, monkeypatch):
    def run():
        settings = {
            "limit": 2,
            "gen_kwargs": "max_gen_toks=4",
            "use_cache": str(tmp_path / "cache"),
        }
        results = evaluate(fast.back_end, "entailmentbank_qa", {"data": "sample"}, **settings)
        return [row["resps"] for row in results["samples"]["entailmentbank_qa"]]

    first = run()
    monkeypatch.setattr(fast.back_end.model.llm_engine, "add_request", None)
    assert run() == first


@needs_vllm
def test_the_route_of_data_parallel_runs_gives_the_same_samples(fast, monkeypatch):
    """One engine stands in for Ray's workers, behind the harness's own `_model_generate`."""
    expected = fast.engine.sample_each(PROMPTS, SAMPLED, 3)
    monkeypatch.setattr(fast.engine, "_in_process", False)
    assert fast.engine.sample_each(PROMPTS, SAMPLED, 3) == expected


@needs_vllm
def test_a_cpu_that_cannot_split_a_seeded_prompt_names_a_way_out(fast):
    if fast.back_end.model.llm_engine.vllm_config.device_config.device_type != "cpu":
        pytest.skip("needs vLLM's CPU build")
    prompts = [f"{n}: {'one two three ' * 30}" for n in range(4)]

    def sampled(**arguments):
        arguments |= {"dtype": "float32", "max_model_len": 128, "enforce_eager": True}
        arguments |= {"max_num_batched_tokens": 128, "max_num_seqs": 8}
        engine = FastVllm("HuggingFaceTB/SmolLM2-135M-Instruct", **arguments).engine
        return engine.sample_each(prompts, SAMPLED, 2)

    with pytest.raises(UserError, match="enable_chunked_prefill=False"):
        sampled()
    assert sampled(enable_chunked_prefill=False) == fast.engine.sample_each(prompts, SAMPLED, 2)
