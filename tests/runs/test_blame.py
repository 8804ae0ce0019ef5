import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from filelock import FileLock
from lm_eval import evaluator

from lm_eval_reasoning.cli import main
from lm_eval_reasoning.engines.hf.engine import TransformersEngine
from lm_eval_reasoning.engines.text import TextEngine
from lm_eval_reasoning.models import rag
from lm_eval_reasoning.models.hf_fast import FastHF
from lm_eval_reasoning.retrieval.bm25 import Bm25Retriever

BM25 = ["--model_args", "pretrained=unused,retriever=bm25"]


def row(name, gold, others, hypothesis=True):
    return {
        "question": f"Where do {name} sleep?",
        "answer": ["here"],
        "facts": others + gold,
        "gold_facts": gold,
        "hypothesis": f"KEY to {name}." if hypothesis else "",
    }


# The scripted reader is right if it reads KEY, or both LOCK and PICK.
ROWS = [
    row("ants", [], ["KEY."]),
    row("bats", ["KEY bats sleep."], ["Rain.", "Snow."]),
    row("cats", ["Cats nap."], ["Rain.", "Snow."]),
    row("dogs", ["KEY."], ["Dogs sleep.", "Dogs bark."]),
    row("eels", ["KEY."], [], hypothesis=False),
    row("foxes", ["LOCK foxes sleep.", "PICK foxes."], ["Rain."]),
]


@pytest.fixture(autouse=True)
def no_machine_description(monkeypatch):
    monkeypatch.setattr(evaluator, "add_env_info", lambda results: None)


@pytest.fixture
def reader(scripted, monkeypatch):
    model = scripted(
        lambda prompt: (
            "here" if "KEY" in prompt or ("LOCK" in prompt and "PICK" in prompt) else "no"
        )
    )
    model.loads = []
    monkeypatch.setattr(rag, "load_engine", lambda *_: model.loads.append(1) or TextEngine(model))
    return model


@pytest.fixture
def own_rows(tmp_path):
    (tmp_path / "rows.json").write_text(json.dumps(ROWS))
    return ["--metadata", json.dumps({"data_file": str(tmp_path / "rows.json")})]


def blame(folder, *arguments):
    assert main(["blame", "--output_path", str(folder), *arguments]) == 0
    return json.loads((folder / "blame.json").read_text())


def test_each_loss_goes_to_its_cause(reader, own_rows, tmp_path, capsys, monkeypatch):
    ranked, stock = [], Bm25Retriever.rank
    monkeypatch.setattr(Bm25Retriever, "rank", lambda s, p: ranked.extend(p) or stock(s, p))
    numbers = blame(tmp_path, *BM25, *own_rows, "--k", "3,1,2,1")
    assert (numbers["rows"], numbers["run"]["rows_left_out"]) == (4, 2)
    losses = {(s["cause"], s["k"]): s["value"] for s in numbers["metrics"]["f1"]["losses"]}
    lost = [json.loads(line) for line in (tmp_path / "lost.jsonl").read_text().splitlines()]
    assert {(e["cause"], e["k"]): (e["doc_id"], e["missed_gold_facts"]) for e in lost} == {
        ("reader", None): (2, []),
        ("too_few_facts", 1): (5, ["PICK foxes."]),
        ("retriever", 1): (3, ["KEY."]),
        ("retriever", 2): (3, ["KEY."]),
    }
    assert losses == dict.fromkeys(losses, 0) | {(e["cause"], e["k"]): 0.25 for e in lost}
    assert {k: v["value"] for k, v in numbers["recall"].items()} == {"1": 0.625, "2": 0.75, "3": 1}
    assert numbers["retrieval_accuracy"]["value"] == 0.75

    assert (reader.loads, len(ranked)) == ([1], len(set(ranked)))
    assert set(Counter(prompt for prompt, _ in reader.seen).values()) == {1}
    assert (numbers["requests"], numbers["distinct"]) == (32, len(reader.seen))

    page = capsys.readouterr().out
    assert "Lost by the reader   25.0 [-49.7, 74.8]" in page
    assert "1 of 4 questions.\n  2: 'Where do cats sleep?'\n    said 'no', not 'here'" in page
    assert "(own data), 4 rows" in page
    assert (tmp_path / "scores.png").read_bytes().startswith(b"\x89PNG")
    assert (tmp_path / "recall.pdf").read_bytes().startswith(b"%PDF")

    assert blame(tmp_path, "--report_only", "--metric", "exact_match") == numbers
    assert reader.loads == [1]
    log = tmp_path / "samples" / "gold.jsonl"
    log.write_text("".join(log.read_text().splitlines(keepends=True)[:-1]))
    assert main(["blame", "--output_path", str(tmp_path), "--report_only"]) == 2
    assert "has 3 of the run's 4 rows" in capsys.readouterr().err


def test_a_second_run_waits_before_it_loads_or_writes(
    reader, own_rows, tmp_path, notices, wait_for
):
    with ThreadPoolExecutor(1) as pool:
        with FileLock(tmp_path / ".blame.lock"):
            second = pool.submit(blame, tmp_path, *BM25, *own_rows, "--k", "1")
            wait_for(lambda: second.done() or "Another blame" in notices.getvalue())
            assert not reader.loads
        assert second.result()["rows"] == 4


def test_a_row_that_one_condition_could_not_score_leaves_them_all(reader, own_rows, tmp_path):
    stock = reader.reply
    reader.reply = lambda prompt: None if "Dogs bark" in prompt else stock(prompt)
    numbers = blame(tmp_path, *BM25, *own_rows, "--k", "2")
    assert (numbers["rows"], numbers["unscored"]) == (3, 1)
    assert numbers["metrics"]["f1"]["scores"]["gold"]["value"] == pytest.approx(2 / 3)


@pytest.mark.parametrize(("task", "metric"), [("qa", "paper_f1"), ("lm", "acc")])
def test_scores_are_those_of_runs_made_one_by_one(
    evaluate, flan, shared_data, tmp_path, monkeypatch, task, metric
):
    task = f"entailmentbank_{task}"
    engine = FastHF(flan.model, tokenizer=flan.tokenizer).engine
    monkeypatch.setattr(rag, "load_engine", lambda *_: engine)
    command = [*BM25, "--tasks", task, "--k", "2", "--limit", "2", "--gen_kwargs", "max_gen_toks=4"]
    numbers = blame(tmp_path, *command)
    runs = {"gold": ("gold_facts", 25), "gold_k2": ("gold_facts", 2), "retrieved_k2": ("facts", 2)}
    runs |= {"single": ("single_fact", 1)} if metric != "acc" else {}
    assert numbers["metrics"][metric]["scores"].keys() == runs.keys()
    for name, (fact_type, k) in runs.items():
        model = rag.Rag(retriever="bm25", k=k, pretrained="unused")
        alone = evaluate(
            model, task, {"fact_type": fact_type}, limit=2, gen_kwargs="max_gen_toks=4"
        )
        expected = alone["results"][task][f"{metric},none"]
        assert numbers["metrics"][metric]["scores"][name]["value"] == expected
        logged = (tmp_path / "samples" / f"{name}.jsonl").read_text().splitlines()
        for line, own in zip(logged, alone["samples"][task], strict=True):
            saved = json.loads(line)
            assert saved["filtered_resps"] == own["filtered_resps"]
            assert saved["trace"]["requests"][0]["prompt"] == own["trace"]["requests"][0]["prompt"]

    for method in ("_draw", "_score"):
        monkeypatch.setattr(TransformersEngine, method, None)
    assert blame(tmp_path, *command)["metrics"] == numbers["metrics"]


def test_another_system_reads_each_conditions_own_k(own_rows, tmp_path):
    tiny = Path(__file__).parents[1] / "models" / "reference" / "realm-openqa"
    blame(
        tmp_path, "--model", "realm", "--model_args", f"pretrained={tiny}", *own_rows, "--k", "1,3"
    )
    counts = {
        path.stem: len(
            json.loads(path.read_text().splitlines()[-1])["trace"]["requests"][0]["passages"]
        )
        for path in (tmp_path / "samples").iterdir()
    }
    assert counts == {
        "single": 1,
        "gold": 2,
        "gold_k1": 1,
        "gold_k3": 2,
        "retrieved_k1": 1,
        "retrieved_k3": 3,
    }


def test_published_gold_facts_narrow_every_condition(reader, shared_data):
    from lm_eval_reasoning.plugin.launch import load_tasks
    from lm_eval_reasoning.runs.blame.conditions import plan

    def load(options):
        return load_tasks(["entailmentbank_qa"], options)["entailmentbank_qa"]

    planned = plan(load, [5], "published")
    docs = [[planned.tasks[c].eval_docs[p] for p in own] for c, own in planned.places.items()]
    assert (len(docs[0]), planned.rows_left_out) == (328, 12)
    assert all(own == docs[0] for own in docs)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--k", "0,gold"], "--k takes whole numbers"),
        (["--model_args", "k=5"], "use --k"),
        (["--model_args", "index=wiki"], "Remove index="),
        (["--tasks", "entailmentbank_qa,entailmentbank_lm"], "one task at a time"),
        (["--tasks", "strategyqa_qa"], "needs rows with gold_facts"),
        (["--tasks", "romqa_open"], "no gold facts"),
        (["--metric", "acc"], "one of f1, exact_match"),
        (["--num_fewshot", "99"], "examples to show"),
        (["--metadata", '{"data": "sample", "fact_type": "gold_facts"}'], "choose with --gold"),
        (["--report_only"], "no finished run"),
    ],
)
def test_mistakes_are_refused_before_a_model_loads(reader, tmp_path, capsys, arguments, message):
    start = ["blame", "--output_path", str(tmp_path), *BM25, "--metadata", '{"data": "sample"}']
    assert main([*start, *arguments]) == 2
    assert message in capsys.readouterr().err
    assert reader.loads == []
