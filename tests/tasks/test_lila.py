"""The rows here are made up."""

import hashlib
import json

import pyarrow
import pytest
from pyarrow import parquet

from lm_eval_reasoning.data.sources import SAMPLES
from lm_eval_reasoning.errors import UserError

ALLOWED = {"confirm_run_unsafe_code": True}


def row(question, program, answer, dataset="addsub.json"):
    return {
        "input": question,
        "output_program": program,
        "output_answer": answer,
        "dataset": dataset,
    }


def asked(prompt):
    return prompt.rpartition("Question: ")[2].partition("\n\nProgram:")[0]


@pytest.fixture
def save(tmp_path, monkeypatch):
    monkeypatch.setenv("LM_EVAL_REASONING_DATA", str(tmp_path))

    def write(split, rows):
        path = tmp_path / f"allenai/lila/iid/{split}/0000.parquet"
        path.parent.mkdir(parents=True)
        parquet.write_table(pyarrow.Table.from_pylist(rows), path)
        return path

    return write


def test_parquet_rows_are_scored_and_their_hash_is_saved(evaluate, scripted, save):
    cases = [
        (row("base", "print(3)", "3"), "print(1 + 2.0)\n"),
        (row("chat", None, "1,200"), "Here:\n```python\nprint(1200)\n"),
        (row("gold program", "print(1 / 3)", "0.33"), "print(2 / 6)"),
        (row("code", "", "x = a + b", "conala_structured.json"), "x = a + b\n"),
        (row("wrong", "print(2)", "2"), "print('sqrt(2)')"),
        (row("broken", "print(2)", "2"), "print(two)"),
        (row("no gold", "1 / 0", None), "print(2)"),
    ]
    path = save("test", [doc for doc, _ in cases])
    save(
        "train", [row("shown", "print(9)", "9"), row("base", "print(3)", "3"), row("bare", "", "1")]
    )
    replies = {doc["input"]: reply for doc, reply in cases}
    model = scripted(lambda prompt: replies[asked(prompt)])
    results = evaluate(model, "lila_iid", **ALLOWED)

    logged = [sample.get("exact_match") for sample in results["samples"]["lila_iid"]]
    assert logged == [1, 1, 1, 1, 0, 0, None]
    table = results["results"]["lila_iid"]
    names = ["exact_match", "ran", "failed_error", "unscored"]
    assert [table[f"{name},none"] for name in names] == pytest.approx([4 / 6, 5 / 6, 1 / 6, 1])

    prompt, settings = model.seen[0]
    assert prompt == (
        "Question: shown\n\nProgram:\n```python\nprint(9)\n```\n\n"
        "Question: base\n\nProgram:\n```python\n"
    )
    assert results["n-shot"]["lila_iid"] == 1
    assert not any(stop in "Here:\n```python\nprint(1)" for stop in settings["until"])
    saved = results["configs"]["lila_iid"]["metadata"]["data_files"]
    facts = saved["allenai/lila/iid/test/0000.parquet"]
    assert (facts["sha256"], facts["pinned"]) == (
        hashlib.sha256(path.read_bytes()).hexdigest(),
        False,
    )


def test_a_cut_off_file_is_named(evaluate, scripted, save):
    path = save("test", [row("q", "print(1)", "1")])
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(UserError, match="not a whole Parquet file"):
        evaluate(scripted(), "lila_iid", **ALLOWED)


def test_the_wildcard_runs_all_49_configs_once(evaluate, scripted):
    model = scripted(lambda _: "")
    results = evaluate(model, "lila_*", {"data": "sample"}, limit=1, predict_only=True, **ALLOWED)
    configs = {name: config["dataset_name"] for name, config in results["configs"].items()}
    assert len(set(configs.values())) == len(results["samples"]) == 49
    assert all(len(rows) == 1 for rows in results["samples"].values())
    assert all(config.startswith(name.removeprefix("lila_")) for name, config in configs.items())


def test_the_bundled_programs_print_their_answers(evaluate, scripted, tmp_path):
    text = "".join((SAMPLES / name).read_text() for name in ("lila.jsonl", "lila_exemplars.jsonl"))
    rows = list(map(json.loads, text.splitlines()))
    (tmp_path / "rows.json").write_text(json.dumps([{**r, "output_program": ""} for r in rows]))
    programs = {r["input"]: r["output_program"] for r in rows}
    options = {"data_file": str(tmp_path / "rows.json"), "exemplars": "bundled"}
    results = evaluate(scripted(lambda p: programs[asked(p)]), "lila_asdiv", options, **ALLOWED)
    assert results["results"]["lila_asdiv"]["exact_match,none"] == 1
