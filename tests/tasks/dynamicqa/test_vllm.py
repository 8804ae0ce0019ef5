"""vLLM and `hf` sample with different random numbers, so `hf` is made to write vLLM's tokens."""

import pytest
from pytest import approx

from lm_eval_reasoning.engines.hf.rows import Writer
from lm_eval_reasoning.engines.types import Detail

pytest.importorskip("vllm", reason="needs vLLM")

SETTINGS = {"limit": 2, "apply_chat_template": True}


@pytest.fixture(scope="module")
def vllm_model():
    from lm_eval_reasoning.models.vllm_fast import FastVllm

    return FastVllm(
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        dtype="float32",
        max_model_len=2048,
        enforce_eager=True,
    )


def test_hf_and_vllm_agree_on_the_same_samples(
    run, vllm_model, smol, small_nli, shared_data, monkeypatch
):
    written, finished = {}, vllm_model.engine._finished

    def note(draws, output, details):
        written.update({draws[own.index]: own.token_ids for own in output.outputs})
        return finished(draws, output, details)

    def follow(writer, rows, logits):
        tokens = [written[row.draw][len(row.tokens)] for row in rows]
        writer.append(rows, tokens, logits)
        return tokens

    monkeypatch.setattr(vllm_model.engine, "_finished", note)
    monkeypatch.setattr(Writer, "advance", follow)
    options = small_nli | {"data": "real", "num_samples": 5}
    logs = [run(model, options, **SETTINGS)[1] for model in (vllm_model, smol)]
    for first, second in zip(*logs, strict=True):
        assert first["resps"] == second["resps"]
        assert {"coherent_persuasion", "semantic_entropy_replaced"} <= {*first["metrics"]}
        gaps = {name: abs(first[name] - second[name]) for name in first["metrics"]}
        print("largest difference:", max(gaps.values()))
        assert max(gaps.values()) < 1e-3, gaps


def test_top_tokens_serve_where_whole_distributions_do_not(
    run, vllm_model, first_word_nli, monkeypatch
):
    """That is so with data parallelism."""
    options, settings = first_word_nli | {"num_samples": 3}, SETTINGS | {"limit": 1}
    exact, _, _ = run(vllm_model, options, **settings)
    monkeypatch.setattr(vllm_model.engine, "details", Detail.TOKEN_LOGPROBS | Detail.TOP_LOGPROBS)
    metrics, _, _ = run(vllm_model, options, **settings)
    assert "coherent_persuasion" not in metrics
    assert metrics["coherent_persuasion_top20"] == approx(exact["coherent_persuasion"], rel=0.25)
    assert metrics["semantic_entropy_no_context"] == approx(
        exact["semantic_entropy_no_context"], abs=1e-3
    )
