import json
import shutil
import subprocess
import sys

import pytest

from lm_eval_reasoning.cli import main

ROMQA_FILES = ["open/top_20.dev.json.bz2", "closed/top_20.dev.json.bz2", "gold/dev.json.bz2"]
MALFORMED_ROMQA = {
    "string_value": "no list of strings",
    "missing_id": "missing",
    "missing_unanswerable_id": "missing",
    "extra_id": "unknown",
    "wrong_id": "unknown",
    "wrong_unanswerable_id": "unknown",
}


@pytest.fixture
def score(capsys):
    """The printed scores, or the refusal."""

    def run(benchmark, data, predictions):
        failed = main(["score", benchmark, "--data", str(data), "--predictions", str(predictions)])
        printed = capsys.readouterr()
        assert not (failed and printed.out)
        return printed.err if failed else json.loads(printed.out)

    return run


def load(path):
    return json.loads(path.read_text())


def unswapped(scores):
    other = {"Recall": "Precision", "Precision": "Recall"}
    names = {key: key.rpartition("_") for key in scores}
    return {key: scores[a + b + other.get(c, c)] for key, (a, b, c) in names.items()}


@pytest.mark.parametrize("data", ROMQA_FILES)
def test_all_40_romqa_values(shared, score, data):
    golden = shared / "golden/romqa"
    cases = {k: v for k, v in load(golden / "expected.json").items() if k not in MALFORMED_ROMQA}
    assert len(cases) == 11
    for case, expected in cases.items():
        scores = score("romqa", golden / "data" / data, golden / f"predictions/{case}.json")
        assert list(scores) == list(expected["metrics"])
        assert scores == pytest.approx(expected["metrics"], abs=1e-9), case


@pytest.mark.parametrize(("case", "fault"), MALFORMED_ROMQA.items())
def test_malformed_romqa_submissions(shared, score, case, fault):
    golden = shared / "golden/romqa"
    path = golden / f"predictions/{case}.json"
    message = score("romqa", golden / "data/gold/dev.json.bz2", path)
    assert fault in message
    for key in load(path).keys() ^ load(golden / "predictions/all_empty.json").keys():
        assert f'"{key}"' in message


def test_every_kind_of_fault_is_named_at_once(shared, score, tmp_path):
    golden = shared / "golden/romqa"
    text = json.dumps(load(golden / "predictions/all_empty.json") | {"22": [1], "25": None})
    (tmp_path / "own.json").write_text(text.replace('"15"', '"20"'))
    message = score("romqa", golden / "data/gold/dev.json.bz2", tmp_path / "own.json")
    lines = [line.strip() for line in message.splitlines()[1:]]
    assert lines[:2] == ['- missing: "15"', '- duplicated: "20"']
    assert lines[2].endswith(': "22", "25"')


def test_a_zipped_submission_is_named_as_such(score, tmp_path):
    (tmp_path / "results.json").write_text("{}")
    archive = shutil.make_archive(tmp_path / "upload", "zip", tmp_path, "results.json")
    assert "a zip archive. Unpack it" in score("nli4ct", "dev", archive)


def test_an_unlabelled_split_has_no_scores(shared, score):
    golden = shared / "golden/romqa"
    data, predictions = "data/gold/test.noanswer.json.bz2", "predictions/all_empty.json"
    assert "never released" in score("romqa", golden / data, golden / predictions)


def test_a_real_nli4ct_submission_in_a_process_without_the_harness(shared):
    expected = load(shared / "golden/nli4ct/fzi_wim_expected.json")
    data = shared / "data/ai-systems/Task-2-SemEval-2024/gold_test.json"
    predictions = shared / expected["predictions"].removeprefix("shared/")
    arguments = ["score", "nli4ct", "--data", data, "--predictions", predictions]
    command = [sys.executable, "-X", "importtime", "-m", "lm_eval_reasoning", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    scores = json.loads(done.stdout)
    headline = [round(scores[key], 4) for key in ("Control_F1", "Faithfulness", "Consistency")]
    assert headline == [0.8, 0.9039, 0.7292]
    assert list(scores) == list(expected["scores"])
    assert scores == pytest.approx(unswapped(expected["scores"]), abs=1e-9)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "pydantic" in imported
    assert not imported & {"torch", "lm_eval", "transformers"}


@pytest.mark.parametrize("case", ["random", "shuffled", "all_contradiction"])
def test_valid_nli4ct_submissions(shared, score, case):
    mini = shared / "golden/nli4ct/mini"
    scores = score("nli4ct", mini / "gold.json", mini / f"predictions/{case}.json")
    expected = load(mini / "expected.json")[case]["scores"]
    assert scores == pytest.approx(unswapped(expected), abs=1e-9)


@pytest.mark.parametrize(
    ("case", "fault"),
    [
        ("control_only", "missing"),
        ("duplicate_ids", "duplicated"),
        ("empty", "missing"),
        ("extra_id", "unknown"),
        ("invalid_labels", "neither Entailment nor Contradiction"),
        ("missing_contrast_ids", "missing"),
        ("missing_control_id", "missing"),
        ("mixed_case", "wrong case"),
    ],
)
def test_malformed_nli4ct_submissions(shared, score, case, fault):
    mini = shared / "golden/nli4ct/mini"
    path = mini / f"predictions/{case}.json"
    message = score("nli4ct", mini / "gold.json", path)
    (line,) = (line for line in message.splitlines()[1:] if fault in line)
    named = line.split('"')[1]
    given = [
        value for key, value in json.loads(path.read_text(), object_pairs_hook=list) if key == named
    ]
    is_sound = given in ([[("Prediction", label)]] for label in ("Entailment", "Contradiction"))
    assert not (is_sound and named in load(mini / "gold.json"))


def test_ids_saved_as_floats_match_and_near_misses_are_named(score, tmp_path, caplog):
    row = {"id": 7.0, "cluster_id": 1, "question": "Who?"}
    row["complete_answer"] = [{"text": "Zo\u00eb"}, {"text": "Al"}]
    (tmp_path / "data.json").write_text(json.dumps([row]))
    (tmp_path / "own.json").write_text(json.dumps({"7": ["Zoe\u0308", "Al", "Bo", "al "]}))
    scores = score("romqa", tmp_path / "data.json", tmp_path / "own.json")
    assert (len(scores), scores["complete_precision_@kNone"]) == (32, 0.25)
    assert caplog.messages[0].endswith(r': "Zoe\u0308", "al "')
