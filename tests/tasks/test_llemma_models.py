"""Llemma's tasks on a real small model, on each back end."""

import math

import pytest
from lm_eval.api.instance import Instance

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TASKS = [
    "llemma_math_algebra",
    "llemma_math_500",
    "llemma_gsm8k",
    "ocw_courses",
    "llemma_mmlu_stem_astronomy",
    "math_sat_cot",
]
TINY = {"limit": 1, "num_fewshot": 1, "gen_kwargs": "max_gen_toks=6"}


@pytest.fixture(scope="module", params=["hf", "hf-fast", "vllm"])
def model(request):
    if request.param == "hf":
        return request.getfixturevalue("smol")
    if request.param == "hf-fast":
        from lm_eval_reasoning.models.hf_fast import FastHF

        return FastHF(SMOL, device="cpu", dtype="float32")
    pytest.importorskip("vllm", reason="needs the vllm extra")
    from lm_eval.models.vllm_causallms import VLLM

    return VLLM(SMOL, dtype="float32", max_model_len=2048, enforce_eager=True, batch_size="auto")


def test_greedy_text_and_perplexity_are_the_stock_models(evaluate, model, smol):
    results = evaluate(model, [*TASKS, "llemma_ppl_algebra"], {"data": "sample"}, **TINY)
    texts = {task: results["samples"][task][0]["resps"][0] for task in TASKS}
    assert all(len(each) == 1 and each[0].strip() for each in texts.values())
    assert all(results["results"][task]["sample_len"] == 1 for task in TASKS)
    gsm8k, scored = (
        results["samples"][task][0]["trace"]["requests"][0]
        for task in ("llemma_gsm8k", "llemma_ppl_algebra")
    )
    asked = (gsm8k["prompt"], {"until": ["\n\n"], "max_gen_toks": 6, "do_sample": False})
    assert texts["llemma_gsm8k"] == smol.generate_until([Instance("generate_until", {}, asked, 0)])
    pair = scored["prompt"], scored["continuation"]
    ((logprob, _),) = smol.loglikelihood([Instance("loglikelihood", {}, pair, 0)])
    assert results["results"]["llemma_ppl_algebra"]["ppl,none"] == pytest.approx(
        math.exp(-logprob / len(pair[1])), rel=1e-3
    )


def test_a_vote_draws_samples_that_stopping_early_repeats(evaluate, model):
    options = {"data": "sample", "majority_voting": 2, "sampling_temperature": 1.5}
    results = evaluate(model, TASKS, options, **TINY)
    texts = {task: results["samples"][task][0]["resps"][0] for task in TASKS}
    assert all(len(each) == 2 for each in texts.values())
    assert sum(first != second for first, second in texts.values()) >= 4
    assert all("maj@2,none" in results["results"][task] for task in TASKS)
    early = evaluate(model, "llemma_gsm8k", options | {"stop_early": True}, **TINY)
    assert early["samples"]["llemma_gsm8k"][0]["resps"][0] == texts["llemma_gsm8k"]
