"""What 16-bit types and accelerators could get wrong, as far as a CPU can show it."""

import pytest
import torch

from lm_eval_reasoning.engines.adapters import engine_for
from lm_eval_reasoning.engines.hf import attention, stock
from lm_eval_reasoning.engines.types import Detail, Settings
from lm_eval_reasoning.errors import UserError

PAIRS = [("Once", f" upon a time there was a {word}") for word in ("cat", "dog", "hen")]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_attention_without_a_kernel_survives_keys_with_a_large_bias(dtype):
    torch.manual_seed(0)
    queries, keys, values = torch.randn(1, 1, 8), torch.randn(1, 1, 32, 8), torch.randn(1, 1, 32, 8)
    queries[..., 0], keys[..., 0] = 60, 120
    queries, keys, values = (tensor.to(dtype) for tensor in (queries, keys, values))
    found, _ = attention._attend_plainly(
        queries[None], attention.Pages(keys, values, None), 8**-0.5
    )
    exact = torch.nn.functional.scaled_dot_product_attention(
        queries[None].double(), keys.double(), values.double()
    )
    assert found.flatten().tolist() == pytest.approx(exact.flatten().tolist(), abs=0.01)


def test_a_bfloat16_model_sums_its_scores_in_float32_on_every_path(stock_and_fast):
    plain, fast = stock_and_fast("mistral", sliding_window=8)
    plain.model.bfloat16()
    tokens = torch.tensor([plain.tok_encode("".join(PAIRS[0]))])
    logprobs = plain.model(tokens[:, :-1]).logits[0].float().log_softmax(-1)
    exact = logprobs.gather(1, tokens[0, 1:, None])[3:].sum().item()
    for engine in (engine_for(plain), fast.engine):
        assert engine.score(PAIRS[:1])[0].logprob == pytest.approx(exact, abs=1e-3)
    assert plain.softmax_dtype is None


def test_overflow_is_never_scored(stock_and_fast):
    plain, fast = stock_and_fast()

    def overflow(module, inputs, logits):
        logits[..., 7] = torch.inf

    plain.model.lm_head.register_forward_hook(overflow)
    for engine in (engine_for(plain), fast.engine):
        with pytest.raises(UserError, match="overflow"):
            engine.score(PAIRS)
        with pytest.raises(UserError, match="overflow"):
            engine.sample_each(["Once"], Settings(2, temperature=1.0), 1)


def test_scoring_on_the_stock_path_shrinks_when_memory_runs_out(stock_and_fast):
    plain, fast = stock_and_fast("mistral", sliding_window=8)
    expected = [score.logprob for score in engine_for(plain).score(PAIRS)]

    def one_row_at_most(module, inputs):
        if len(inputs[0]) > 1:
            raise torch.OutOfMemoryError

    plain.model.lm_head.register_forward_pre_hook(one_row_at_most)
    assert [score.logprob for score in fast.engine.score(PAIRS)] == pytest.approx(expected)


def test_a_step_after_every_row_has_ended_changes_nothing(stock_and_fast, monkeypatch):
    engine, generate = engine_for(stock_and_fast()[0]), stock._generate
    asked = (["Once"], Settings(2), 1, Detail.TOKEN_LOGPROBS)
    expected = engine.sample_each(*asked)

    def one_step_late(lm, writer, *arguments, **options):
        generate(lm, writer, *arguments, **options)
        monkeypatch.setattr(writer, "advance", None)
        options["logits_processor"][0](None, torch.zeros(1, 259))

    monkeypatch.setattr(stock, "_generate", one_step_late)
    assert engine.sample_each(*asked) == expected
