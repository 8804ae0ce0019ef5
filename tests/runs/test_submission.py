import json
import resource
import shutil
import signal
import subprocess
import sys

import pytest
from lm_eval.loggers import EvaluationTracker

from lm_eval_reasoning.cli import main
from lm_eval_reasoning.data.sources import SAMPLES

SAMPLE = {"data": "sample"}


@pytest.fixture
def run(evaluate, scripted, tmp_path):
    """Saves a run in tmp_path, as the harness does, and returns its table."""

    def logprob(prompt, option):
        return -1.0 - (len(prompt) + len(option)) % 2

    def save(tasks, metadata=SAMPLE, logprob=logprob, **settings):
        tracker = EvaluationTracker(output_path=str(tmp_path))
        model = scripted(lambda _: "Iron; Mars; Washington, D.C.", logprob)
        results = evaluate(model, tasks, metadata, evaluation_tracker=tracker, **settings)
        samples = results.pop("samples")
        tracker.save_results_aggregated(results, samples)
        for task, rows in samples.items():
            tracker.save_results_samples(task, rows)
        return results["results"]

    return save


def written(folder, task):
    (path,) = folder.rglob(f"submission_{task}.json")
    return path


def test_the_test_split_gives_a_file_for_each_setting(run, tmp_path):
    run(["romqa", "strategyqa_qa"], SAMPLE | {"romqa": {"split": "test"}})
    assert main(["submission", str(tmp_path), "--tasks=romqa_open", "--output_path=a.zip"]) == 2
    main(["submission", str(tmp_path), f"--output_path={tmp_path}/new/"])
    assert len(list(tmp_path.glob("new/submission_*"))) == 3
    assert json.loads(written(tmp_path, "romqa_open").read_text()) == {
        key: ["Iron", "Mars", "Washington, D.C."] for key in ("13", "14", "15")
    }


def test_a_romqa_submission_scores_what_its_run_did(run, tmp_path, capsys):
    row = run("romqa_closed")["romqa_closed"]
    (log,) = tmp_path.rglob("samples_*")
    target = tmp_path / "mine.json"
    main(["submission", str(log.rename(tmp_path / "log.jsonl")), "--output_path", str(target)])
    capsys.readouterr()
    main(["score", "romqa", f"--data={SAMPLES / 'romqa_dev.jsonl'}", f"--predictions={target}"])
    scores = json.loads(capsys.readouterr().out)
    assert 0 < scores["f1"] < 1
    assert (scores["f1"], scores["cluster_min_f1"]) == pytest.approx(
        (row["f1,none"], row["cluster_min_f1,none"])
    )


def test_an_nli4ct_submission_scores_what_its_run_did(run, shared_data, tmp_path, capsys):
    row = run("nli4ct_dev", {})["nli4ct_dev"]
    main(["submission", str(next(tmp_path.rglob("results_*")))])
    capsys.readouterr()
    main(["score", "nli4ct", "--data=dev", f"--predictions={written(tmp_path, 'nli4ct_dev')}"])
    scores = json.loads(capsys.readouterr().out)
    assert 0 < scores["Control_F1"] < 1
    assert (scores["Control_F1"], scores["Control_Recall"]) == pytest.approx(
        (row["f1,none"], row["recall,none"])
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"limit": 4}, "covers 4 of the split's 6 rows"),
        ({"predict_only": True}, "After --predict_only, run `lm-eval-reasoning rescore`"),
        (
            {"logprob": lambda prompt, _: float("nan") if "Is Spain" in prompt else -1},
            'unscored rows: "1", "2", "3".',
        ),
    ],
)
def test_an_incomplete_run_is_refused(run, tmp_path, capsys, settings, message):
    run("romqa_gold", **settings)
    main(["submission", str(tmp_path)])
    assert message in capsys.readouterr().err
    assert not list(tmp_path.rglob("submission_*"))


def test_rescoring_gives_a_run_that_only_predicted_its_submission(run, tmp_path):
    run(
        "romqa_gold", predict_only=True, logprob=lambda p, o: -1 - (("Is Mars" in p) == ("no" in o))
    )
    main(["rescore", str(tmp_path), "--workers", "1"])
    main(["submission", str(next(tmp_path.rglob("rescored")))])
    entries = json.loads(written(tmp_path, "romqa_gold").read_text())
    assert list(entries.values()) == [[]] * 3 + [["Mars"]] * 3


def test_two_runs_or_a_cut_log_are_refused(run, tmp_path, capsys):
    run("romqa_open")
    run("romqa_open")
    main(["submission", str(tmp_path)])
    assert "several runs of romqa_open" in capsys.readouterr().err
    log = next(tmp_path.rglob("samples_*"))
    log.write_bytes(log.read_bytes()[:-50])
    main(["submission", str(log)])
    assert "line 6 is no row" in capsys.readouterr().err


# Sends itself a signal once its second file is written.
STOPPED_SUBMISSION = """
import os, signal, sys
from lm_eval_reasoning import cli, files
signal.signal(signal.SIGINT, signal.default_int_handler)
flush, seen = files.flushed_size, []
def flush_and_stop(path):
    seen.append(flush(path))
    if len(seen) == 2:
        os.kill(os.getpid(), int(sys.argv[1]))
files.flushed_size = flush_and_stop
sys.exit(cli.main(sys.argv[2:]))
"""


def test_a_failure_leaves_the_earlier_submissions_and_nothing_else(run, tmp_path, capsys, wait_for):
    run(["romqa"])
    command = ["submission", str(tmp_path), f"--output_path={tmp_path}/out"]
    assert main(command) == 0
    files = sorted(tmp_path.glob("out/*"))
    sizes = [file.stat().st_size for file in files]
    assert sizes[0] < max(sizes), "the first file must fit on the disk"
    for file in files:
        file.write_text("earlier")

    def is_as_before():
        return [file.read_text() for file in tmp_path.glob("out/*")] == ["earlier"] * 3

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (sizes[0], limits[1]))
    try:
        status = main(command)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (status, is_as_before()) == (2, True)
    assert "out/submission_romqa" in capsys.readouterr().err
    for sent, status in ((signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)):
        stopped = [sys.executable, "-c", STOPPED_SUBMISSION, str(sent.value), *command]
        assert subprocess.run(stopped).returncode == status
        wait_for(is_as_before, 60)


def test_the_unfinished_cell_of_a_killed_grid_is_no_second_run(run, tmp_path):
    run(["romqa_open"])
    (log,) = tmp_path.rglob("samples_*")
    (tmp_path / ".batch/partial").mkdir(parents=True)
    shutil.copy(log, tmp_path / ".batch/partial")
    assert main(["submission", str(tmp_path)]) == 0
    assert written(tmp_path, "romqa_open").parent == log.parent


def test_an_open_log_without_the_newer_fields_rescores(run, tmp_path):
    before = run("romqa_open")["romqa_open"]
    (log,), (results,) = tmp_path.rglob("samples_*"), tmp_path.rglob("results_*")
    rows = list(map(json.loads, log.read_text().splitlines()))
    fields = ("id", "cluster_id", "cluster_size", "question", "sentences", "answers", "target")
    log.write_text(
        "".join(json.dumps(r | {"doc": {f: r["doc"][f] for f in fields}}) + "\n" for r in rows)
    )
    results.write_text(results.read_text().replace("romqa.listing.OpenRomqa", "romqa.OpenRomqa"))
    main(["rescore", str(tmp_path), "--workers", "1"])
    (rescored,) = tmp_path.rglob("rescored/results_*")
    after = json.loads(rescored.read_text())["results"]["romqa_open"]
    assert after["f1,none"] == before["f1,none"] > 0
