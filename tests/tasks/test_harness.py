"""What every task gets from the base classes."""

import json
import re
from pathlib import Path

import pytest
from lm_eval.models.huggingface import HFLM

from lm_eval_reasoning.contracts.record import Record
from lm_eval_reasoning.data.sources import SAMPLES
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.plugin.launch import load_tasks
from lm_eval_reasoning.tasks.entailmentbank import QuestionAnswering

TASK, SAMPLE = "entailmentbank_qa", {"data": "sample"}


def test_results_say_what_they_were_made_from(evaluate, scripted):
    results = evaluate(scripted(lambda _: " Ice."), TASK, SAMPLE | {"fact_type": "single_fact"})
    assert results["results"][TASK]["alias"] == f"{TASK} (sample)"
    assert results["results"][TASK]["f1,none"] == pytest.approx(1 / 6)
    saved = results["configs"][TASK]["metadata"]
    assert saved["options"].items() >= {"data": "sample", "fact_type": "single_fact"}.items()
    assert [len(file["sha256"]) for file in saved["data_files"].values()] == [64]


def test_the_log_alone_gives_the_record_back(evaluate, scripted):
    row = evaluate(scripted(lambda _: " Ice."), TASK, SAMPLE)["samples"][TASK][1]
    record = Record.from_log(json.loads(json.dumps(row)))
    assert (record.first_response, record.verdict.answer, row["f1"]) == (" Ice.", "Ice.", 1)
    assert record.exchanges[0].trace["passages"] == row["doc"]["facts"]
    assert load_tasks([TASK], SAMPLE)[TASK].score(record) == record.verdict


def test_a_scorers_failure_is_counted_and_costs_nothing_else(evaluate, scripted, monkeypatch):
    score = QuestionAnswering.score
    monkeypatch.setattr(QuestionAnswering, "score", lambda t, r: score(t, r) if r.doc_id else 1 / 0)
    results = evaluate(scripted(lambda _: "ice"), TASK, SAMPLE)
    row, failed = results["results"][TASK], results["samples"][TASK][0]
    assert (row["f1,none"], row["unscored,none"]) == (pytest.approx(1 / 5), 1)
    assert failed["resps"] == [["ice"]]
    assert "ZeroDivisionError" in failed["trace"]["error"]


def test_predict_only_saves_generations_and_scores_nothing(evaluate, scripted):
    results = evaluate(scripted(lambda _: "ice"), TASK, SAMPLE, predict_only=True)
    assert "f1,none" not in results["results"][TASK]
    assert [row["resps"] for row in results["samples"][TASK]] == [[["ice"]]] * 6


def test_a_question_is_never_its_own_example(evaluate, scripted):
    results = evaluate(scripted(lambda _: ""), TASK, SAMPLE, num_fewshot=5)
    for row in results["samples"][TASK]:
        prompt = row["trace"]["requests"][0]["prompt"]
        assert prompt.count("Answer the following") == 6
        assert prompt.count(row["doc"]["question"]) == 1
    with pytest.raises(UserError, match="5 examples"):
        evaluate(scripted(lambda _: ""), TASK, SAMPLE, num_fewshot=6)


@pytest.mark.parametrize("task", ["entailmentbank_mask", "strategyqa_mask"])
def test_nor_is_a_sentence_with_a_blank(evaluate, scripted, task):
    docs = load_tasks([task], SAMPLE)[task].eval_docs
    results = evaluate(scripted(lambda _: ""), task, SAMPLE, num_fewshot=len(docs) - 1)
    for row in results["samples"][task]:
        examples, _, _ = row["trace"]["requests"][0]["prompt"].rpartition("\n\n")
        shown = [" ".join(doc["facts"]) in examples for doc in docs]
        assert shown == [doc != row["doc"] for doc in docs]


def test_nor_is_a_question_of_its_cluster(evaluate, scripted):
    own = {"data_file": str(SAMPLES / "romqa_dev.jsonl")}
    rows = evaluate(scripted(lambda _: ""), "romqa_open", own, num_fewshot=2)["samples"]
    clusters = {row["doc"]["question"]: row["doc"]["cluster_id"] for row in rows["romqa_open"]}
    for row in rows["romqa_open"]:
        prompt = row["trace"]["requests"][0]["prompt"]
        shown = [cluster for question, cluster in clusters.items() if question in prompt]
        assert (len(shown), shown.count(row["doc"]["cluster_id"])) == (3, 1)


def test_an_answer_in_brackets_stays_text(evaluate, scripted, tmp_path):
    rows = [{"question": f"Range {n}?", "answer": [f"[0,{n}]"], "facts": ["A."]} for n in (1, 2)]
    (tmp_path / "rows.json").write_text(json.dumps(rows))
    model = scripted(lambda _: "")
    evaluate(model, TASK, {"data_file": str(tmp_path / "rows.json")}, num_fewshot=1)
    assert "Range 2? [0,2]\n" in model.seen[0][0]


@pytest.mark.parametrize(
    ("written", "options", "flag", "temperatures"),
    [
        ("", {}, None, [0]),
        ("", {"majority_voting": 2}, None, [0.6, 0.6]),
        ("", {}, "temperature=0.9", [0.9]),
        ("generation_kwargs: {do_sample: false}", {}, "temperature=0.9", [0.9]),
    ],
)
def test_do_sample_does_not_undo_a_later_choice(
    evaluate, scripted, tmp_path, written, options, flag, temperatures
):
    (tmp_path / "mine.yaml").write_text(
        "task: mine\nclass: !function lm_eval_reasoning.tasks.llemma.Gsm8k\n"
        f"doc_to_text: question\ndoc_to_target: answer\n{written}"
    )
    model = scripted(lambda _: "")
    evaluate(model, "mine", SAMPLE | options, tmp_path, gen_kwargs=flag, limit=1)
    assert [kwargs["temperature"] for _, kwargs in model.seen] == temperatures


def test_chosen_samples_keep_their_ids(evaluate, scripted):
    rows = evaluate(scripted(lambda _: ""), TASK, SAMPLE, samples={TASK: [3, 1]})["samples"][TASK]
    assert {row["doc_id"]: row["target"] for row in rows} == {1: "ice", 3: "gills"}


def test_evidence_is_shortened_and_the_question_never(evaluate, flan):
    def run(window):
        narrow = HFLM(flan.model, tokenizer=flan.tokenizer, max_length=window)
        return evaluate(narrow, TASK, SAMPLE, limit=2, gen_kwargs="max_new_tokens=2")

    results = run(45)
    assert results["results"][TASK]["shortened_evidence,none"] == 2
    for row in results["samples"][TASK]:
        (trace,) = row["trace"]["requests"]
        kept, facts = trace["passages"], row["doc"]["facts"]
        assert kept and kept == facts[: len(kept)]
        question = row["doc"]["question"]
        assert trace["prompt"] == f"Answer the following question.\n{' '.join(kept)} {question}"
        length = len(flan.tok_encode(trace["prompt"]))
        assert length <= 45 < length + len(flan.tok_encode(facts[len(kept)])) - 1
        assert len(flan.tok_encode(row["resps"][0][0])) <= 3
    with pytest.raises(UserError, match="even with no evidence"):
        run(10)


def test_a_task_from_yaml_alone_as_the_manual_shows(evaluate, scripted, tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/adding-a-task.md").read_text()
    for name, content in re.findall(r"`(my_tasks/[\w.]+)`:\n\n```\w+\n(.*?)```", page, re.DOTALL):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(content)
    monkeypatch.chdir(tmp_path)
    model = scripted(lambda _: "oaks")
    results = evaluate(model, "trees", include_path="my_tasks")
    assert results["results"]["trees"]["exact_match,none"] == 0.5
    assert model.seen[0][0] == (
        "Facts: Pines bear cones. Oaks bear acorns.\nQuestion: Which tree bears acorns?\nAnswer:"
    )
    config = tmp_path / "my_tasks/trees.yaml"
    written = config.read_text()
    for right, wrong, message in [
        ("doc_to_text", "doc_to_txt", "Did you mean 'doc_to_text'"),
        ("{{evidence}}", "{{evidence | upper}}", "no Jinja filter"),
        ("options:", "test_split: train\noptions:", "no YAML key 'test_split'"),
        ("options:", "fewshot_config: {samples: []}\noptions:", "'fewshot_config.samples'"),
        ("QuestionAnswering", "QuestionAnswerin", "cannot be loaded"),
    ]:
        config.write_text(written.replace(right, wrong))
        with pytest.raises(UserError, match=message):
            evaluate(model, "trees", include_path="my_tasks")


def test_the_dummy_model_needs_no_download(evaluate, monkeypatch):
    monkeypatch.setattr("lm_eval.models.dummy.DummyLM.tokenizer", property(pytest.fail))
    results = evaluate("dummy", ["strategyqa_qa", "entailmentbank_qa"], {"data": "sample"})
    assert results["results"]["entailmentbank_qa"]["f1,none"] == 0
