import json
import resource
from contextlib import contextmanager

import pytest
from lm_eval.loggers import EvaluationTracker


def row(text):
    fields = {"arguments": [(text, {})], "resps": [["a"]], "filtered_resps": ["a"], "target": 1}
    return fields | {"doc_hash": "", "prompt_hash": "", "target_hash": ""}


def save(folder, is_ours, note="", prompt="", tracker=None):
    tracker = tracker or EvaluationTracker(str(folder / "results.json"))
    results = {"results": {"task": {"acc,none": 0.25}}, "versions": {}, "note": note}
    samples = [row("first"), row(prompt)]
    tracker.save_results_aggregated(results | ({"engine": {}} if is_ours else {}), {"t": samples})
    tracker.save_results_samples("task", samples)


@contextmanager
def small_disk():
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_the_harness_alone_leaves_half_a_file_in_silence(tmp_path):
    with small_disk():
        save(tmp_path, is_ours=False, note="x" * 200_000)
    with pytest.raises(ValueError, match="Unterminated"):
        json.loads(next(tmp_path.glob("results_*")).read_text())


@pytest.mark.parametrize(("large", "left"), [("note", []), ("prompt", ["results"])])
def test_a_failed_write_is_an_error_and_leaves_no_part(tmp_path, capsys, large, left):
    with small_disk(), pytest.raises(OSError, match=r"Cannot save.*File too large"):
        save(tmp_path, is_ours=True, **{large: "x" * 200_000})
    assert [path.name.split("_")[0] for path in tmp_path.iterdir()] == left
    assert left or "0.25" in capsys.readouterr().out


def test_the_samples_are_the_harnesss_own(tmp_path):
    for is_ours in (False, True):
        save(tmp_path / str(is_ours), is_ours, prompt="é\n")
    stock, ours = (path.read_bytes() for path in tmp_path.glob("*/samples_task_*.jsonl"))
    assert stock == ours


def test_a_failed_upload_keeps_the_files(tmp_path):
    tracker = EvaluationTracker(str(tmp_path))
    tracker.api, tracker.push_results_to_hub = object(), True
    save(tmp_path, is_ours=True, tracker=tracker)
    assert json.loads(next(tmp_path.glob("*/results_*")).read_text())["engine"] == {}
