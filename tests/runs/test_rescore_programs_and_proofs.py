"""Generate with --predict_only where nothing can be checked, and score later."""

import json

import pytest
from lm_eval.loggers import EvaluationTracker

from lm_eval_reasoning.cli import rescore
from lm_eval_reasoning.errors import UserError

from ..scorers.isabelle.stand_in import failing, replaying_isabelle
from ..tasks.test_proofnet import KEY, judge  # noqa: F401

TASKS = ["python_gsm8k", "sympy_math", "lila_addsub", "proofnet", "minif2f_isabelle"]
REPLIES = {
    "12 pencils": "def solution(): return 4 * 12 - 9",
    "Two fair coins": "answer = 0.501",
    "Solve $3x - 7": "answer = [6]",
    "17 buttons": "print(43)",
    "theorem even_square": "Correct: Yes",
    "square of an even": " even_square (n : ℤ) (h : even n) :\n  even (n ^ 2) :=",
    "theorem sample_linear": "by simp",
    "Formal:": "by wrong",
    "": "Correct: No",
}


def test_predict_only_and_then_rescore(evaluate, scripted, tmp_path, monkeypatch, judge):  # noqa: F811
    model = scripted(lambda prompt: next(r for words, r in REPLIES.items() if words in prompt))
    tracker = EvaluationTracker(output_path=str(tmp_path / "run"))
    settings = {"num_fewshot": 0, "confirm_run_unsafe_code": True, "evaluation_tracker": tracker}
    results = evaluate(model, TASKS, {"data": "sample"}, predict_only=True, **settings)
    samples = results.pop("samples")
    tracker.save_results_aggregated(results, samples)
    for task, rows in samples.items():
        tracker.save_results_samples(task, rows)

    command = [str(tmp_path / "run"), "--output_path", str(tmp_path / "scored")]
    with pytest.raises(UserError, match="--confirm_run_unsafe_code"):
        rescore.main(command)
    options = json.dumps(judge | {"float_tolerance": 0.01})
    monkeypatch.setattr("lm_eval_reasoning.runs.rescore.scoring._BATCH_LINES", 2)
    monkeypatch.setenv("PATH", str(tmp_path))
    with replaying_isabelle(tmp_path) as isabelle:
        isabelle.script = failing("by wrong")
        rescore.main([*command, "--confirm_run_unsafe_code", "--metadata", options])
    assert isabelle.commands.count("session_start") == isabelle.commands.count("shutdown") == 1

    (file,) = (tmp_path / "scored").glob("results_*.json")
    table = json.loads(file.read_text())["results"]
    expected = {
        ("python_gsm8k", "acc"): 1 / 5,
        ("sympy_math", "acc"): 2 / 14,
        ("lila_addsub", "exact_match"): 1 / 4,
        ("proofnet_informalize", "judge_acc"): 1 / 4,
        ("minif2f_isabelle", "pass@1"): 1 / 3,
    }
    assert {key: table[key[0]][f"{key[1]},none"] for key in expected} == pytest.approx(expected)
    assert 0 < table["proofnet_autoformalize"]["bleu,none"] < 100
    assert not any(KEY in file.read_text() for file in (tmp_path / "scored").glob("*.json*"))
