import json

import pytest

from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.plugin.launch import load_tasks


def pools(task_name, fact_type):
    task = load_tasks([task_name], {"fact_type": fact_type})[task_name]
    return [task.evidence(doc).candidates for doc in task.eval_docs]


@pytest.mark.parametrize(("task_name", "number"), [("_task1", 1), ("", 2)])
def test_gold_facts_are_every_premise_of_the_proof(shared_data, task_name, number):
    folder = shared_data / "McGill-NLP/retriever-lm-reasoning/data"
    shipped = json.loads((folder / f"qa/entailment_{number}_test.json").read_text())
    raw = (folder / f"raw/entailmentbank/task_{number}/test.jsonl").read_text().splitlines()
    incomplete = 0
    for pool, row, line in zip(
        pools(f"entailmentbank_qa{task_name}", "gold_facts"), shipped, raw, strict=True
    ):
        distractors = json.loads(line)["meta"]["distractors"]
        needed = {f for n, f in enumerate(row["facts"], 1) if f"sent{n}" not in distractors}
        assert set(pool) == needed
        incomplete += needed != set(row["gold_facts"])
    assert incomplete == 83


def test_rows_without_published_gold_facts_are_counted(shared_data, evaluate, scripted):
    metadata = {"fact_type": "published_gold_facts"}
    results = evaluate(scripted(lambda _: "summer"), "entailmentbank_qa", metadata)
    row = results["results"]["entailmentbank_qa"]
    assert (row["sample_len"], row["skipped_rows,none"]) == (328, 12)


def test_task_3_has_no_gold_facts(shared_data):
    assert {len(pool) for pool in pools("entailmentbank_qa_task3", "facts")} == {25}
    with pytest.raises(UserError, match="gold_facts"):
        pools("entailmentbank_qa_task3", "gold_facts")


def test_a_perfect_system_gets_the_papers_ceiling(shared_data, evaluate, scripted):
    docs = load_tasks(["entailmentbank_qa"], {})["entailmentbank_qa"].eval_docs
    answers = {
        f"Answer the following question.\n{' '.join(doc['facts'])} {doc['question']}": doc["answer"]
        for doc in docs
    }
    results = evaluate(scripted(lambda prompt: answers[prompt][0]), "entailmentbank_qa")
    row = results["results"]["entailmentbank_qa"]
    assert (row["exact_match,none"], round(row["paper_f1,none"], 4)) == (1, 0.9928)
    assert "retrieval_recall,none" not in row


def test_flan_t5_base_gets_the_reference_score(shared_data, evaluate):
    results = evaluate(
        "hf-fast",
        "entailmentbank_qa",
        {"fact_type": "single_fact"},
        model_args="pretrained=google/flan-t5-base",
        limit=20,
    )
    assert round(results["results"]["entailmentbank_qa"]["paper_f1,none"], 4) == 0.4983
