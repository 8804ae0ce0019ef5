"""Every family on every kind of back end: it scores as on `hf`, or is refused before generation.

The model is tiny and random, so what is compared is each response, as well as the scores.
"""

import json
import re
import string
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec

import pytest
import requests
import torch
from lm_eval.api.registry import get_model
from lm_eval.loggers import EvaluationTracker

from lm_eval_reasoning.cli import main
from lm_eval_reasoning.engines.nli import SMALL_NLI_MODEL
from lm_eval_reasoning.engines.store import Store
from lm_eval_reasoning.errors import UserError

RANKING = ["entailmentbank_lm", "strategyqa_qa", "romqa_closed", "nli4ct_test"]
RANKING += ["llemma_ppl_algebra"]
WRITING = ["entailmentbank_qa", "strategyqa_mask", "romqa_open", "dynamicqa_temporal"]
WRITING += ["nli4ct_dev_gen", "llemma_math_500", "llemma_mmlu_stem_astronomy", "python_gsm8k"]
WRITING += ["lila_amps_geometry", "proofnet_informalize", "minif2f_isabelle"]
MODES = {
    "plain": {},
    "chat": {"apply_chat_template": True},
    "few-shot": {"num_fewshot": 1},
    "chat, few-shot": {"apply_chat_template": True, "num_fewshot": 1, "fewshot_as_multiturn": True},
}
OPTIONS = {"data": "sample", "nli_model": SMALL_NLI_MODEL, "num_samples": 2}
COMMON = {"limit": 2, "gen_kwargs": {"max_gen_toks": 4}, "confirm_run_unsafe_code": True}
# Each back end draws its own samples.
SAMPLED = re.compile("entropy|persuasion")
TEMPLATE = (
    "{% for m in messages %}[{{ m.role }}]{{ m.content }}\n{% endfor %}"
    "{% if add_generation_prompt %}[assistant]{% endif %}"
)
WINDOW = 4096
needs_vllm = pytest.mark.skipif(not find_spec("vllm"), reason="vLLM is not installed")


@pytest.fixture(scope="module")
def checkpoint(tiny_model, tmp_path_factory):
    sizes = {"hidden_size": 64, "head_dim": 64, "num_attention_heads": 1, "num_key_value_heads": 1}
    model, tokenizer = tiny_model(max_position_embeddings=WINDOW, num_hidden_layers=1, **sizes)
    # Only letters are written, since back ends decode a broken byte sequence differently.
    letters = tokenizer.convert_tokens_to_ids(list(string.ascii_lowercase))
    with torch.no_grad():
        model.lm_head.weight[[n for n in range(len(tokenizer)) if n not in letters]] = 0
    tokenizer.chat_template = TEMPLATE
    folder = tmp_path_factory.mktemp("tiny")
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="module")
def run(evaluate):
    def run_task(lm, task, mode, **settings):
        # Without Isabelle, proofs can only be written.
        settings.setdefault("predict_only", task == "minif2f_isabelle")
        return evaluate(lm, task, OPTIONS, **COMMON | MODES[mode] | settings)

    return run_task


@pytest.fixture(scope="module")
def on_hf(checkpoint, run):
    lm = get_model("hf")(checkpoint, device="cpu")
    return cache(lambda task, mode: run(lm, task, mode))


@contextmanager
def vllm_server(checkpoint, port):
    command = [sys.executable, "-m", "vllm.entrypoints.openai.api_server", "--model", checkpoint]
    command += ["--host", "127.0.0.1", "--port", str(port), "--dtype", "float32", "--enforce-eager"]
    with subprocess.Popen(command) as server:
        try:
            while server.poll() is None:
                try:
                    requests.get(f"http://127.0.0.1:{port}/health", timeout=5)
                    break
                except requests.RequestException:
                    time.sleep(1)
            yield
        finally:
            server.terminate()


@pytest.fixture(
    scope="module",
    params=[
        "hf",
        "hf-fast",
        "local-chat-completions",
        *(pytest.param(n, marks=needs_vllm) for n in ("vllm", "vllm-fast", "local-completions")),
    ],
)
def back_end(request, checkpoint, free_port):
    name, port = request.param, free_port()
    kind, url = get_model(name), f"http://127.0.0.1:{port}/v1"
    if name.startswith("hf"):
        yield name, kind(checkpoint, device="cpu", batch_size=4)
    elif name.startswith("vllm"):
        yield name, kind(checkpoint, dtype="float32", max_model_len=WINDOW, enforce_eager=True)
    elif name == "local-completions":
        with vllm_server(checkpoint, port):
            yield name, kind(model=checkpoint, base_url=f"{url}/completions", max_length=WINDOW)
    else:
        with request.getfixturevalue("real_server")(checkpoint, port):
            yield name, kind(model=checkpoint, base_url=f"{url}/chat/completions")


def scores(results):
    return {
        (task, metric): value
        for task, row in results["results"].items()
        for metric, value in row.items()
        if isinstance(value, int | float) and not SAMPLED.search(metric)
    }


def responses(results):
    """Of each request, the greedy text or the log-probabilities."""
    firsts = [own[0] for rows in results["samples"].values() for r in rows for own in r["resps"]]
    firsts = [first[0] if isinstance(first, tuple) else first for first in firsts]
    return [value for first in firsts for value in (first if type(first) is list else [first])]


def assert_alike(results, expected):
    assert responses(results)
    assert responses(results) == [
        value if isinstance(value, str) else pytest.approx(value, rel=1e-3)
        for value in responses(expected)
    ]
    assert scores(results) == pytest.approx({k: scores(expected)[k] for k in scores(results)}, 1e-2)
    # Only transformers makes several guesses for a blank.
    assert {metric for _, metric in scores(expected).keys() - scores(results)} <= {
        "hits@5,none",
        "hits@5_stderr,none",
    }


def refusal(name, task, mode):
    if name == "local-chat-completions" and task in RANKING:
        return "not supply"
    if name == "local-chat-completions" and "chat" not in mode:
        return "Add --apply_chat_template"
    return None


def can_run(name):
    """The tasks and the mode that the back end serves."""
    is_chat = name == "local-chat-completions"
    return [*WRITING[:-1], *([] if is_chat else RANKING)], "chat" if is_chat else "plain"


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("task", RANKING + WRITING)
def test_a_pairing_scores_as_on_hf_or_is_refused(back_end, run, on_hf, task, mode):
    name, lm = back_end
    if message := refusal(name, task, mode):
        with pytest.raises(UserError, match=message):
            run(lm, task, mode)
    else:
        assert_alike(run(lm, task, mode), on_hf(task, mode))


def test_predict_only_and_then_rescore(back_end, run, on_hf, tmp_path):
    name, lm = back_end
    tasks, mode = can_run(name)
    tracker = EvaluationTracker(output_path=str(tmp_path))
    results = run(lm, tasks, mode, predict_only=True, evaluation_tracker=tracker)
    samples = results.pop("samples")
    tracker.save_results_aggregated(results, samples)
    for task, rows in samples.items():
        tracker.save_results_samples(task, rows)
    assert main(["rescore", str(tmp_path), "--workers=1", "--confirm_run_unsafe_code"]) == 0
    (path,) = tmp_path.glob("**/rescored/results_*.json")
    rescored = scores(json.loads(path.read_text()))
    expected = {key: value for task in tasks for key, value in scores(on_hf(task, mode)).items()}
    assert {task for task, _ in rescored} == set(tasks)
    assert rescored == pytest.approx({key: expected[key] for key in rescored}, rel=1e-2)


def test_use_cache_serves_a_second_run(back_end, run, tmp_path, monkeypatch):
    name, lm = back_end
    tasks, mode = can_run(name)
    first = run(lm, tasks, mode, use_cache=str(tmp_path / "cache"))
    assert (tmp_path / "cache_store.sqlite").exists()
    monkeypatch.setattr(Store, "put", lambda store, new: pytest.fail(f"asked again for {new}"))
    second = run(lm, tasks, mode, use_cache=str(tmp_path / "cache"))
    assert second["results"] == first["results"]


def test_wildcards_run_each_task_once(back_end, run, on_hf):
    name, lm = back_end
    _, mode = can_run(name)
    results = run(lm, ["llemma_math*", "dynamicqa_t*", "nli4ct_dev_*"], mode)
    assert {len(rows) for rows in results["samples"].values()} == {2}
    assert {"llemma_math", "llemma_math_algebra"} <= results["results"].keys()
    for task in ("llemma_math_500", "dynamicqa_temporal", "nli4ct_dev_gen"):
        own = {part: {task: results[part][task]} for part in ("results", "samples")}
        assert_alike(own, on_hf(task, mode))
