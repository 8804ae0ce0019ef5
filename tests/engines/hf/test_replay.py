"""Padded steps give what plain ones give. Running a step again stands in for a CUDA graph."""

import pytest
import torch

from lm_eval_reasoning.engines.hf import batching, causal, replay
from lm_eval_reasoning.engines.hf.padding import Sizes
from lm_eval_reasoning.engines.types import Detail, Settings

SHOTS = "Q: What is 2 + 2?\nA: It is 4.\n\n" * 3
SHARING = [SHOTS + f"Q: {'why ' * n}is it {n}?\nA:" for n in (1, 9, 3, 60, 2, 5, 30, 17)]
# Alone in a batch, the first two leave the pool of prompts empty.
MIXED = ["a", "b", *SHARING, "Another beginning altogether, and a longer one at that."]
WITH_EXPERTS = {"mixtral", "qwen3_moe"}


@pytest.fixture
def replaying(monkeypatch):
    """Turns replays on, and returns the sizes of each recording and of each replay."""
    recordings, replays = [], []

    def recorded(run, device):
        [step] = run.args
        recordings.append(Sizes.of(step))
        # Memory that was never written can hold anything.
        for pool in (step.prompts, step.samples):
            if pool._data is not None:
                pool._data[:, :, len(pool) :] = torch.nan
        logits = run()

        def again():
            replays.append(Sizes.of(step))
            assert logits.copy_(run()).isfinite().all()

        return logits.clone(), replay._Recording(again, logits)

    def start():
        monkeypatch.setattr(batching, "can_replay", lambda model: True)
        monkeypatch.setattr(replay, "_recorded", recorded)
        return recordings, replays

    return start


def written(engine, prompts, settings, count):
    drawn = engine.sample_each(prompts, settings, count, Detail.TOKEN_LOGPROBS)
    samples = [sample for own in drawn for sample in own]
    return [s.text for s in samples], [p for s in samples for p in s.token_logprobs]


@pytest.mark.parametrize("model_type", ["llama", "gpt2", "t5"])
@pytest.mark.parametrize(
    ("prompts", "rows", "count"), [(MIXED, 2, 1), (MIXED, 7, 3), (SHARING, 80, 12)]
)
def test_padding_changes_no_sample(stock_and_fast, replaying, model_type, prompts, rows, count):
    engine = stock_and_fast(model_type, rows)[1].engine
    settings = Settings(140, ("a", "Z", "7"), temperature=1.5, seed=1)
    texts, logprobs = written(engine, prompts, settings, count)
    recordings, replays = replaying()
    assert written(engine, prompts, settings, count) == (texts, pytest.approx(logprobs, abs=1e-3))
    assert len(replays) > 5 * len(recordings) > 0


def test_recordings_follow_the_rows_down_and_the_samples_up(stock_and_fast, replaying):
    engine = stock_and_fast(rows=128)[1].engine
    recordings, _ = replaying()
    written(engine, SHARING, Settings(400, ("a",), temperature=3.0, seed=1), 16)
    first, *_, last = recordings
    assert last.rows < first.rows / 2
    assert last.longest_sample > first.longest_sample
    assert len(recordings) < 8


def test_short_answers_are_not_recorded(stock_and_fast, replaying):
    recordings, _ = replaying()
    texts, _ = written(stock_and_fast(rows=8)[1].engine, SHARING, Settings(3), 1)
    assert len(texts) == len(SHARING)
    assert not recordings


@pytest.mark.parametrize("model_type", [*sorted(causal.MODEL_TYPES - WITH_EXPERTS), "t5"])
def test_no_step_reads_a_tensor_into_python(stock_and_fast, replaying, monkeypatch, model_type):
    """On a GPU, such a step could not be recorded."""
    operations = set()

    def recorded(run, device):
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
            logits = run()
        operations.update(event.name for event in profile.events())
        return logits, None

    replaying()
    monkeypatch.setattr(replay, "_recorded", recorded)
    written(stock_and_fast(model_type, 8)[1].engine, SHARING, Settings(5), 1)
    assert "aten::embedding" in operations
    assert not operations & {"aten::item", "aten::nonzero"}
