import multiprocessing
import os
import signal
import sqlite3
from dataclasses import replace

import pytest
import torch

from lm_eval_reasoning.engines.hf.rows import Writer
from lm_eval_reasoning.engines.store import Store
from lm_eval_reasoning.engines.types import Detail, Settings
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.models.hf_fast import FastHF

SETTINGS = Settings(8, temperature=1.0, seed=1)
PROMPTS = ["one", "two", "three"]
FORK = multiprocessing.get_context("fork")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


@pytest.fixture
def started(monkeypatch):
    """Every draw that a model really begins."""
    draws, start = [], Writer.start
    monkeypatch.setattr(Writer, "start", lambda w, d, p: draws.append(d) or start(w, d, p))
    return draws


def test_raising_k_draws_only_the_new_samples(stock_and_fast, tmp_path, started, capsys):
    store = tmp_path / "store"
    (first,) = stock_and_fast(store=store)[1].engine.sample_each(["one"], SETTINGS, 16)
    started.clear()
    (second,) = stock_and_fast(store=store)[1].engine.sample_each(["one"], SETTINGS, 64)
    assert sorted(draw.number for draw in started) == list(range(16, 64))
    assert second[:16] == first
    assert "16 from the store" in capsys.readouterr().err
    assert second == stock_and_fast()[1].engine.sample_each(["one"], SETTINGS, 64)[0]


def test_whatever_changes_a_sample_is_in_its_key(tiny_model, tmp_path, started):
    def drawn(folder, settings=SETTINGS, prompt="one", details=Detail.NONE, **arguments):
        started.clear()
        engine = FastHF(str(tmp_path / folder), tmp_path / "store", **arguments).engine
        engine.sample_each([prompt], settings, 1, details)
        return bool(started)

    def save(folder, seed):
        for part in tiny_model(seed=seed):
            part.save_pretrained(tmp_path / folder)

    save("model", 0), save("copy", 0)
    assert drawn("model")
    assert not drawn("model", batch_size=7)
    assert not drawn("copy")
    assert drawn("model", prompt="two")
    assert drawn("model", dtype="bfloat16")
    assert drawn("model", details=Detail.TOKEN_LOGPROBS)
    for change in ({"seed": 2}, {"top_p": 0.9}, {"max_gen_toks": 9}, {"until": ("x",)}):
        assert drawn("model", replace(SETTINGS, **change))
    save("model", 1)
    assert drawn("model")

    from peft import LoraConfig, get_peft_model

    for _ in range(2):
        config = LoraConfig(task_type="CAUSAL_LM", init_lora_weights=False)
        get_peft_model(tiny_model(seed=len(started) + _)[0], config).save_pretrained(
            tmp_path / "lora"
        )
        assert drawn("model", peft=str(tmp_path / "lora"))


def test_scores_are_stored(stock_and_fast, tmp_path, monkeypatch):
    engine = stock_and_fast(store=tmp_path / "store")[1].engine
    pairs = [("a", "b"), ("a", "c"), ("a", "b")]
    first = engine.score(pairs)
    monkeypatch.setattr(engine.lm, "loglikelihood", None)
    assert engine.score(pairs) == first
    assert first[0] == first[2] != first[1]


def test_a_killed_run_resumes_with_nothing_lost_or_doubled(stock_and_fast, tmp_path, started):
    unbroken = stock_and_fast()[1].engine.sample_each(PROMPTS, SETTINGS, 8)
    engine = stock_and_fast(store=tmp_path / "store")[1].engine

    def run_until_killed():
        torch.set_num_threads(1)  # a forked child cannot use its parent's thread pool
        put, written = Store.put, []

        def put_then_die(store, values):
            put(store, values)
            written.extend(values)
            if len(written) >= 12:
                os.kill(os.getpid(), signal.SIGKILL)

        Store.put = put_then_die
        engine.sample_each(PROMPTS, SETTINGS, 8)

    child = FORK.Process(target=run_until_killed)
    child.start()
    child.join(120)
    assert child.exitcode == -signal.SIGKILL
    (kept,) = sqlite3.connect(tmp_path / "store").execute("SELECT count(*) FROM entries").fetchone()
    started.clear()
    assert engine.sample_each(PROMPTS, SETTINGS, 8) == unbroken
    assert 12 <= kept < 24 == kept + len(started)


def test_several_processes_share_one_store(tmp_path):
    def write(worker):
        for number in range(20):
            Store(tmp_path / "store").put({f"{worker}/{number}": number, f"all/{number}": number})

    workers = [FORK.Process(target=write, args=(worker,)) for worker in range(4)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join(120)
    expected = {f"{owner}/{n}": n for owner in (0, 1, 2, 3, "all") for n in range(20)}
    assert Store(tmp_path / "store").get(expected) == expected


def test_any_text_survives(tmp_path):
    values = {"key": ["nul \0, a lone surrogate \ud800 and 漢", [-0.1, float("-inf")]]}
    Store(tmp_path / "store").put(values)
    assert Store(tmp_path / "store").get(["key", "absent"]) == values


def test_files_that_are_no_store_are_refused_and_left_alone(tmp_path):
    (tmp_path / "notes").write_text("my notes " * 100)
    sqlite3.connect(tmp_path / "other").execute("CREATE TABLE theirs (x)")
    Store(tmp_path / "newer")
    sqlite3.connect(tmp_path / "newer").execute("PRAGMA user_version = 2")
    for name, message in {
        "notes": "no store",
        "other": "other database",
        "newer": "Upgrade",
    }.items():
        before = (tmp_path / name).read_bytes()
        with pytest.raises(UserError, match=message):
            Store(tmp_path / name)
        assert (tmp_path / name).read_bytes() == before


def test_a_store_that_is_cut_off_anywhere_is_refused(tmp_path):
    path, values = tmp_path / "store", {f"key {n}": ["text " * 20, [-n / 7]] for n in range(200)}
    Store(path).put(values)
    whole = path.read_bytes()
    for size in [*range(50, len(whole), 1024), *range(4096, len(whole), 4096), len(whole) - 1]:
        path.write_bytes(whole[:size])
        with pytest.raises(UserError, match="is damaged"):
            Store(path)
