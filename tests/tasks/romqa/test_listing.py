import bz2
import json
import zipfile

import pytest

from lm_eval_reasoning.data import romqa, sources
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.plugin.launch import load_tasks

OFFICIAL_NAMES = {
    "f1": "complete_f1_@kNone",
    "precision_at_10": "complete_precision_@k10",
    "cluster_min_f1": "complete_cluster_min_f1_@kNone",
    "cluster_min_precision_at_10": "complete_cluster_min_precision_@k10",
}


def asked(prompt):
    return prompt.rpartition("Question: ")[2].removesuffix("\nAnswers:")


@pytest.mark.parametrize("case", ["oracle_complete", "random_open", "duplicates", "some_empty"])
def test_scores_equal_the_official_evaluators(shared, evaluate, scripted, case):
    golden = shared / "golden/romqa"
    records = json.loads(bz2.decompress((golden / "data/open/top_20.dev.json.bz2").read_bytes()))
    predictions = json.loads((golden / f"predictions/{case}.json").read_text())
    replies = {r["question"]: "".join(f"{a};" for a in predictions[str(r["id"])]) for r in records}
    model = scripted(lambda prompt: replies[asked(prompt)])
    row = evaluate(model, "romqa_open", {"romqa_dir": str(golden)})["results"]["romqa_open"]
    expected = json.loads((golden / "expected.json").read_text())[case]["metrics"]
    for ours, official in OFFICIAL_NAMES.items():
        assert row[f"{ours},none"] == pytest.approx(expected[official], abs=1e-9)
    assert row["unanswerable,none"] == 1


def test_a_limit_never_passes_a_cut_cluster_off_as_whole(evaluate, scripted):
    def row(limit):
        # Right on the second cluster's first question, and on nothing else.
        model = scripted(lambda _: "Mars; Venus; Earth")
        results = evaluate(model, "romqa_open", {"data": "sample"}, limit=limit)
        return results["results"]["romqa_open"]

    assert "cluster_min_f1,none" not in row(2)
    cut = row(4)
    assert (cut["f1,none"], cut["cluster_min_f1,none"], cut["cut_clusters,none"]) == (0.25, 0, 1)
    whole = row(None)
    assert whole["cluster_min_f1,none"] == pytest.approx((0 + 0.5) / 2)
    assert "cut_clusters,none" not in whole


def test_shots_come_from_the_training_split(shared, evaluate, scripted):
    folder, model = shared / "golden/romqa/data", scripted(lambda _: "")
    evaluate(model, "romqa_open", {"romqa_dir": str(folder)}, num_fewshot=1, limit=1)
    train = json.loads(bz2.decompress((folder / "open/top_20.train.json.bz2").read_bytes()))
    shown = [
        f"{r['question']}\nAnswers: {r['complete_answer'][0]['text']}"
        for r in train
        if r["complete_answer"]
    ]
    assert any(example in model.seen[0][0] for example in shown)


def test_the_archive_is_unpacked_and_its_hash_recorded(tmp_path, monkeypatch):
    archive = tmp_path / romqa.ARCHIVE.path
    archive.parent.mkdir(parents=True)
    rows = (sources.SAMPLES / "romqa_dev.jsonl").read_bytes()
    with zipfile.ZipFile(archive, "w") as zipped:
        zipped.writestr("data/open/top_20.dev.json.bz2", bz2.compress(rows))
    monkeypatch.setenv(sources.DATA_VARIABLE, str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    task = load_tasks(["romqa_open"], {})["romqa_open"]
    recorded = task.data_files[romqa.ARCHIVE.path]
    assert len(task.eval_docs) == 6
    assert (recorded["sha256"], recorded["pinned"]) == (sources.file_hash(archive), False)


def test_a_lost_archive_points_to_the_other_ways(monkeypatch):
    import requests

    def unreachable(*_, **__):
        raise requests.ConnectionError

    monkeypatch.delenv(sources.DATA_VARIABLE, raising=False)
    monkeypatch.setattr(sources.pooch, "retrieve", unreachable)
    with pytest.raises(UserError, match=r"(?s)romqa_data\.zip from https.*romqa_dir.*data=sample"):
        load_tasks(["romqa_open"], {})


def test_the_default_prompt(evaluate, scripted):
    model = scripted(lambda _: "")
    evaluate(model, "romqa_open", {"data": "sample"}, limit=1)
    assert model.seen[0][0] == (
        "Evidence: Spain borders France and Portugal. Belgium borders France and Germany. "
        "Switzerland borders France, Germany and Italy. Poland borders Germany. Switzerland has no "
        "coast.\nList every answer to the question, separated by semicolons.\n"
        "Question: Which of these countries border France?\nAnswers:"
    )


def test_a_query_with_no_evidence_is_never_its_own_example(evaluate, scripted):
    options = {"split": "train", "with_evidence": False, "question_form": "constraints"}
    model = scripted(lambda _: "")
    evaluate(model, "romqa_open", {"data": "sample"} | options, num_fewshot=3)
    assert "what instance of bird but not capable of flight?" in {asked(p) for p, _ in model.seen}
    for prompt, settings in model.seen:
        assert prompt.count(f"Question: {asked(prompt)}") == 1
        assert "Evidence" not in prompt
        assert "\nList every answer" in settings["until"]


def test_a_model_that_writes_its_training_targets_is_right(evaluate, scripted):
    options = {"data": "sample", "split": "train", "baseline_inputs": True}
    task = load_tasks(["romqa_open"], options)["romqa_open"]
    targets = {
        evidence.fill(template, evidence.in_file_order): target
        for doc in task.eval_docs
        for template, evidence, target in task.training_examples(doc)
    }
    assert "Washington, D.C.;" in targets.values()
    row = evaluate(scripted(targets.get), "romqa_open", options)["results"]["romqa_open"]
    assert row["cluster_min_f1,none"] == 1
