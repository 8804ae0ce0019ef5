import json
import multiprocessing
import os
import random
import signal
import zlib
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest
from lm_eval.loggers import EvaluationTracker

from lm_eval_reasoning.cli import main
from lm_eval_reasoning.tasks.llemma import Math

SAMPLE = {"data": "sample"}
SCORES = ["results", "groups", "group_subtasks", "higher_is_better", "n-samples", "n-shot"]
REPLIES = ["\\boxed{6}", "\\boxed{12/2}", "\\boxed{-19.5}", "The answer is (B).", "yes", "sun", ""]
REPLIES += ["def solution():\n    return 39\nprint(solution())"]


@pytest.fixture
def run(evaluate, scripted, tmp_path):
    """Saves a run as the harness's command does, and returns its results file."""

    def save(tasks, options=SAMPLE, folder="run", reply=None, **settings):
        rng = random.Random(0)
        model = scripted(
            reply or (lambda prompt: rng.choice(REPLIES)),
            lambda *pair: -(zlib.crc32(repr(pair).encode()) % 97) / 7,
        )
        results = evaluate(model, tasks, options, **settings)
        tracker = EvaluationTracker(output_path=str(tmp_path / folder))
        tracker.general_config_tracker.model_name_sanitized = "model"
        samples = results.pop("samples")
        tracker.save_results_aggregated(results, samples)
        for name, rows in samples.items():
            tracker.save_results_samples(name, rows)
        return max((tmp_path / folder).rglob("results_*.json"))

    return save


@pytest.fixture
def rescore(capsys):
    """The new results file."""

    def command(path, *flags):
        status = main(["rescore", str(path), *map(str, flags)])
        printed = capsys.readouterr()
        assert status == 0, printed.err
        return Path(printed.out.rpartition("Saved ")[2].strip())

    return command


@pytest.fixture
def refusal(capsys):
    def command(path, *flags):
        assert main(["rescore", str(path), *flags]) == 2
        return capsys.readouterr().err

    return command


def read(results):
    return json.loads(results.read_text())


def log_path(results, task):
    return results.with_name(results.stem.replace("results", f"samples_{task}", 1) + ".jsonl")


def log(results, task):
    return [json.loads(line) for line in log_path(results, task).read_bytes().splitlines()]


def edit(results, task, **changes):
    saved = read(results)
    config = saved["configs"][task]
    config["metadata"] |= changes.pop("metadata", {})
    config |= changes
    results.write_text(json.dumps(saved))


def many_problems(tmp_path):
    rows = [{"problem": f"Number {number}", "answer": "6"} for number in range(100)]
    (tmp_path / "rows.json").write_text(json.dumps(rows))
    return {"data_file": str(tmp_path / "rows.json"), "majority_voting": 4}


@pytest.mark.parametrize(
    ("tasks", "options"),
    [
        (["llemma_math", "llemma_gsm8k", "ocw_courses", "math_sat_cot"], {"majority_voting": 5}),
        (["llemma_math_500"], {"majority_voting": 5, "stop_early": True}),
        (["llemma_ppl", "entailmentbank_qa", "entailmentbank_lm", "romqa_open"], {}),
        (["strategyqa_qa", "strategyqa_qa_gen", "proofnet", "minif2f_isabelle"], {}),
        (["python_gsm8k", "lila_addsub"], {}),
    ],
)
def test_predict_only_then_rescore_equals_scoring_in_the_run(run, rescore, tasks, options):
    run = partial(run, tasks, SAMPLE | options, confirm_run_unsafe_code=True)
    rescore = partial(rescore, "--confirm_run_unsafe_code")
    scored, unscored = run(), run(folder="later", predict_only=True)
    before = {path: path.read_bytes() for path in unscored.parent.iterdir()}
    new = rescore(unscored.parents[1])
    assert {key: read(new).get(key) for key in SCORES} == {k: read(scored).get(k) for k in SCORES}
    assert read(new)["configs"] == read(scored)["configs"]
    for task in read(scored)["configs"]:
        assert log(new, task) == log(scored, task)
    assert {path: path.read_bytes() for path in before} == before
    assert len({*new.parent.iterdir()} - {new.with_name(".rescore.lock")}) == len(before)
    assert read(rescore(new))["results"] == read(new)["results"]


def test_workers_give_the_same_files(run, rescore, tmp_path, monkeypatch):
    saved = run("llemma_math_500", many_problems(tmp_path))
    (tmp_path / "rows.json").unlink()
    new = rescore(saved, "--workers", 2)
    assert log(new, "llemma_math_500") == log(saved, "llemma_math_500")
    assert read(new)["results"] == read(saved)["results"]

    def scoring_processes():
        rows = log(rescore(saved, "--workers", 2), "llemma_math_500")
        return {int(row["filtered_resps"][0]) for row in rows}

    monkeypatch.setattr(Math, "extract", lambda task, text: str(os.getpid()))
    assert os.getpid() not in scoring_processes()
    monkeypatch.setattr(Math, "scores_in_parallel", False, raising=False)
    assert scoring_processes() == {os.getpid()}


def test_an_interrupted_run_resumes(run, rescore, tmp_path, monkeypatch):
    saved, stock, scored = run("llemma_math_500", many_problems(tmp_path)), Math.score_batch, []

    def interrupted_once(task, records):
        scored.extend(record.doc_id for record in records)
        if len(scored) == 96:
            raise KeyboardInterrupt
        return stock(task, records)

    monkeypatch.setattr(Math, "score_batch", interrupted_once)
    assert main(["rescore", str(saved), "--workers", "1"]) == 130
    assert {path.suffix for path in (saved.parent / "rescored").iterdir()} <= {".sqlite", ".lock"}
    new = rescore(saved, "--workers", 1)
    assert scored[96:] == list(range(64, 100))
    assert log(new, "llemma_math_500") == log(saved, "llemma_math_500")
    assert read(new)["results"] == read(saved)["results"]


def test_a_killed_run_leaves_no_half_written_log(run, monkeypatch, wait_for):
    saved = run("llemma_math_500")
    (hidden := saved.parent / ".batch").mkdir()
    (hidden / saved.name).touch()  # of a killed grid, and no second run
    monkeypatch.setattr(Math, "score_batch", lambda *_: os.kill(os.getpid(), signal.SIGKILL))
    command = ["rescore", str(saved.parent), "--workers", "1"]
    killed = multiprocessing.get_context("fork").Process(target=main, args=(command,))
    killed.start()
    killed.join()
    assert killed.exitcode == -signal.SIGKILL
    wait_for(lambda: not list(saved.parent.glob("rescored/.*.partial")), 60)


def test_a_second_run_in_the_folder_waits_for_the_first(run, monkeypatch, notices, wait_for):
    command, stock = ["rescore", str(run("llemma_math_500")), "--workers", "1"], Math.score_batch
    second = []

    def with_a_rival(task, records):
        if not second:
            second.append(pool.submit(main, command))
            wait_for(lambda: second[0].done() or "Waiting" in notices.getvalue())
        return stock(task, records)

    monkeypatch.setattr(Math, "score_batch", with_a_rival)
    with ThreadPoolExecutor(1) as pool:
        assert (main(command), second[0].result()) == (0, 0)


def test_a_failure_on_one_document_is_counted(run, rescore, monkeypatch):
    saved = run("llemma_math_500", reply=lambda prompt: "" if "15%" in prompt else "\\boxed{6}")
    monkeypatch.setattr(Math, "extract", lambda task, text: "6" if text else 1 / 0)
    row = read(rescore(saved))["results"]["llemma_math_500"]
    assert (row["unscored,none"], row["acc,none"]) == (1, 1 / 13)


def test_limit_and_tasks(run, rescore, tmp_path):
    def reply(prompt):
        return "\\boxed{6}"

    whole = run(["llemma_math", "llemma_gsm8k"], reply=reply)
    short = read(run("llemma_math", folder="short", reply=reply, limit=1))
    new = rescore(whole, "--limit", 1, "--tasks", "llemma_math", "--output_path", tmp_path / "new")
    assert {key: read(new)[key] for key in SCORES} == {key: short[key] for key in SCORES}
    assert (new.parent.name, read(new)["config"]["limit"]) == ("new", 1)
    one = read(rescore(log_path(whole, "llemma_math_algebra")))
    assert (list(one["results"]), "groups" in one) == (["llemma_math_algebra"], False)


def test_a_scoring_option_changes_the_score(run, rescore):
    saved = run(["ocw_courses", "llemma_gsm8k"], reply=lambda prompt: "\\boxed{-19.5}")
    new = read(rescore(saved, "--metadata", '{"relative_tolerance": 0.001, "data": "sample"}'))
    assert [each["results"]["ocw_courses"]["acc,none"] for each in (read(saved), new)] == [0.25, 0]
    assert new["configs"]["ocw_courses"]["metadata"]["options"]["relative_tolerance"] == 0.001


def test_other_options_are_refused(run, refusal):
    saved = run("ocw_courses", SAMPLE | {"majority_voting": 3, "stop_early": True})
    for options, message in [
        ({"majority_voting": 2}, "majority_voting decides what the model is asked"),
        ({"llemma": {"exemplars": "bundled"}}, "can change: relative_tolerance."),
        ({"relative_tolerance": 0.1}, "decided when sampling stopped"),
        ({"relative_tolerence": 0.1}, "Did you mean 'relative_tolerance'?"),
        ({"ocw_courses": {"tolerance": 0.1}}, "'tolerance' is no option of ocw_courses"),
        ({"ocw_course": {"relative_tolerance": 0.1}}, "Did you mean 'ocw_courses'?"),
    ]:
        assert message in refusal(saved, "--metadata", json.dumps(options))


def test_a_results_file_runs_no_code(run, rescore, refusal, tmp_path):
    saved, mark = run("llemma_gsm8k"), tmp_path / "mark"
    template = f"{{{{ cycler.__init__.__globals__.os.mkdir('{mark}') }}}}"
    edit(saved, "llemma_gsm8k", doc_to_text=template, description=template)
    assert read(rescore(saved))["results"] == read(saved)["results"]
    edit(saved, "llemma_gsm8k", doc_to_target=template)
    assert "--include_path" in refusal(saved)
    assert not mark.exists()
    for named, message in [
        ("this.s", "imports only the classes"),
        ("lm_eval_reasoning.tasks.base.Path", "has no task class"),
        ("lm_eval_reasoning.tasks.harness.sys.exit", "has no task class"),
    ]:
        edit(saved, "llemma_gsm8k", metadata={"class": named})
        assert message in refusal(saved)


def test_unsafe_code_and_readiness_are_checked(run, rescore, refusal, monkeypatch):
    saved = run("llemma_math_500")
    edit(saved, "llemma_math_500", unsafe_code=True)
    assert "--confirm_run_unsafe_code" in refusal(saved)
    checked = []
    monkeypatch.setattr(Math, "check_ready", lambda task: checked.append(task.name))
    rescore(saved, "--confirm_run_unsafe_code")
    assert checked == ["llemma_math_500"]


def test_damaged_input_is_named(run, refusal, tmp_path):
    saved = run("llemma_gsm8k")
    path = log_path(saved, "llemma_gsm8k")
    lines = path.read_bytes().splitlines(keepends=True)
    for kept, message in [
        ([*lines[:4], lines[4][:50]], "line 5 is no row"),
        (lines[:3], "has 3 documents, and the run had 5"),
        (lines * 2, "holds a document twice"),
        ([], "is empty"),
    ]:
        path.write_bytes(b"".join(kept))
        assert message in refusal(saved)
    assert not list(saved.parent.glob("rescored/*.json*"))
    path.unlink()
    assert "--log_samples" in refusal(saved)
    assert "none of our tasks in this run" in refusal(saved, "--tasks", "llemma_math")
    run("llemma_gsm8k")
    assert "more than one run" in refusal(tmp_path)
    assert "There is no" in refusal(tmp_path / "nothing")


def test_new_scores_carry_the_version_that_gave_them(run, rescore):
    saved = run("llemma_gsm8k", limit=1)
    old = read(saved)
    installed = old["versions"]["llemma_gsm8k"]
    old["versions"]["llemma_gsm8k"] = old["configs"]["llemma_gsm8k"]["metadata"]["version"] = 0
    saved.write_text(json.dumps(old))
    assert read(rescore(saved))["versions"] == {"llemma_gsm8k": installed}


def test_a_real_results_file_of_the_fork(shared, rescore, tmp_path):
    path = shared / "data/wellecks/lm-evaluation-harness/output/mix_1b_v1.3_maj1.json"
    theirs = read(path)["cache"]
    new = rescore(path, "--output_path", tmp_path, "--confirm_run_unsafe_code")
    pairs = zip(log(new, "math_algebra_easy"), theirs["math_algebra_easy"], strict=True)
    differing = [
        (row["filtered_resps"][0], row["doc"]["answer"], row["acc"])
        for row, old in pairs
        if row["acc"] != old["acc"]
    ]
    # The fork compared strings, and read on into problems that the model made up.
    assert differing == [("2^6", "64", 1), ("1", "1", 1)]
    scores = [
        [row["exact_match"] for row in rows]
        for rows in (log(new, "lila_multiarith"), theirs["lila_multiarith"])
    ]
    assert scores[0] == scores[1]
    assert sum(scores[0]) == 23


def test_each_chain_of_thought_format_of_the_fork(rescore, tmp_path):
    def math(gold, *answers):
        texts = [f"Final Answer: The final answer is ${answer}$. " for answer in answers]
        entry = {"problem": "?", "solution": f"\\boxed{{{gold}}}", "answer": "damaged"}
        return entry | {"metadata": {"unprocessed_answers": texts}}

    query = "Problem:\nWhich?\nWhat of the following is the right choice? Explain your answer.\n"
    choice = {
        "query": f"{query}(A) 0\nSolution:\nNo.\n\n{query}(A) 1, (B) 2\nSolution:",
        "gold": "(B)",
        "metadata": {"candidates": "Final Answer: The final answer is (B). "},
    }
    cache = {
        "minerva_math_algebra": [math("\\infty", "1", "\\infty", "+\\infty"), math(1, 2, 2, 1)],
        "minerva_math_precalc": [math("1/2", "0.5", "3", "\\frac12")],
        "minerva_math_algebra_easy": [math(1, 2, 2, 2)],
        "gsm8k": [
            {
                "question": "?",
                "answer": "#### 1,000",
                "metadata": {"completion": "The answer is 1,000."},
            }
        ],
        "ocw_courses": [math("", "-1.601") | {"answer": "-1.6"}],
        "minerva-hendrycksTest-astronomy": [choice],
        "math_sat_cot": [choice | {"gold": "(A)"}],
        "hellaswag": [{}],
    }
    (tmp_path / "fork.json").write_text(json.dumps({"results": {}, "cache": cache}))
    new = rescore(tmp_path / "fork.json")
    assert {name: row["acc,none"] for name, row in read(new)["results"].items()} == {
        "minerva_math": 2 / 3,
        "minerva_math_algebra": 1 / 2,
        "minerva_math_precalc": 1,
        "minerva_math_algebra_easy": 0,
        "gsm8k": 1,
        "ocw_courses": 1,
        "minerva-hendrycksTest-astronomy": 1,
        "math_sat_cot": 0,
    }
    assert log(new, "math_sat_cot")[0]["doc"]["options"] == "(A) 1, (B) 2"
    assert read(rescore(new))["results"] == read(new)["results"]


def test_each_program_and_proof_format_of_the_fork(rescore, refusal, tmp_path):
    statement = {
        "nl_statement": "One is one, as we all know.",
        "formal_statement": "theorem one : 1 = 1 :=",
    }
    proof = {
        "informal_statement": "?",
        "informal_proof": "!",
        "formal_statement": 'theorem a: "1 = 1"',
    }
    programs = ["\nanswer = 1 / 2\n```", "\nanswer = 0.9\n```", "\nanswer = 0.5\n```"]
    entries = {
        "sympy_math_algebra": (
            {"problem": "?", "solution": "\\boxed{\\frac12}"},
            {"unprocessed_samples": programs},
        ),
        "python_gsm8k": (
            {"input": "?", "output_answer": "18.0"},
            {"program": "def solution():\n    return 18"},
        ),
        "proofnet_autoformalize_statements": (
            statement,
            {"gpt_formal_statement": "theorem  one : 1 = 1 :="},
        ),
        "proofnet_informalize_statements": (
            statement,
            {"generated_nl_statement": ' "One is one, as we all know."'},
        ),
        "minif2f_isabelle_informal2formal": (proof, {"proofs": ["oops", "by simp"]}),
    }
    cache = {name: [doc | {"metadata": kept}] for name, (doc, kept) in entries.items()}
    (tmp_path / "fork.json").write_text(json.dumps({"cache": cache}))
    assert "--confirm_run_unsafe_code" in refusal(tmp_path / "fork.json")
    rows = read(rescore(tmp_path / "fork.json", "--confirm_run_unsafe_code"))["results"]
    metrics = ["pass_rate", "acc", "bleu", "bleu", "refused_rate"]
    scores = [rows[name][f"{metric},none"] for name, metric in zip(entries, metrics, strict=True)]
    assert scores == pytest.approx([2 / 3, 1, 100, 100, 1 / 2])
