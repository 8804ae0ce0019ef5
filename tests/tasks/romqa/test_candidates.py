import bz2
import json
import re

import pytest

from lm_eval_reasoning.cli import main
from lm_eval_reasoning.data.sources import SAMPLES
from lm_eval_reasoning.engines.adapters import engine_for
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.models import rag
from lm_eval_reasoning.plugin.launch import load_tasks
from lm_eval_reasoning.tasks.romqa import candidates

SAMPLE = {"data": "sample"}
BARE = ["f1", "recall", "precision", "acc"]


def asked(prompt):
    """The last question of a prompt, and its candidate."""
    return re.findall("Question: (.*)", prompt)[-1], re.findall("Is (.*) one of the", prompt)[-1]


@pytest.fixture
def believing(scripted):
    """Makes a model for which yes beats no by `margin(question, candidate)`."""

    def make(margin):
        return scripted(logprob=lambda text, option: -50 + margin(*asked(text)) * ("yes" in option))

    return make


def predicted(results, task):
    return [row["trace"]["details"]["predicted"] for row in results["samples"][task]]


def own_file(tmp_path, change):
    rows = [json.loads(line) for line in (SAMPLES / "romqa_dev.jsonl").read_text().splitlines()]
    change(rows)
    (tmp_path / "rows.json").write_text(json.dumps(rows))
    return {"data_file": str(tmp_path / "rows.json")}


@pytest.mark.parametrize("task", ["romqa_closed", "romqa_gold"])
@pytest.mark.parametrize("case", ["oracle_candidates", "all_candidates", "random_closed"])
def test_scores_equal_the_official_evaluators(shared, evaluate, believing, task, case):
    golden = shared / "golden/romqa"
    records = json.loads(bz2.decompress((golden / "data/gold/dev.json.bz2").read_bytes()))
    predictions = json.loads((golden / f"predictions/{case}.json").read_text())
    lists = {record["question"]: predictions[str(record["id"])] for record in records}
    model = believing(lambda q, label: 20 - lists[q].index(label) if label in lists[q] else -1)
    row = evaluate(model, task, {"romqa_dir": str(golden)})["results"][task]
    expected = json.loads((golden / "expected.json").read_text())[case]["metrics"]
    names = {name: name for bare in BARE for name in (bare, f"cluster_min_{bare}")}
    names["precision_at_10"] = "complete_precision_@k10"
    names["cluster_min_precision_at_10"] = "complete_cluster_min_precision_@k10"
    for ours, official in names.items():
        assert row[f"{ours},none"] == pytest.approx(expected[official], abs=1e-9), ours


def test_accepted_candidates_go_by_confidence_and_then_by_label(evaluate, believing):
    margins = {"Poland": 1, "Spain": 0, "Belgium": 1, "Switzerland": 3}
    results = evaluate(believing(lambda _, label: margins[label]), "romqa_gold", SAMPLE, limit=1)
    assert predicted(results, "romqa_gold") == [["Switzerland", "Belgium", "Poland"]]
    assert results["results"]["romqa_gold"]["tied_candidates,none"] == 1


def test_the_error_is_by_cluster(evaluate, believing):
    model = believing(lambda _, label: 1 if label in ("Spain", "Belgium", "Switzerland") else -1)
    row = evaluate(model, "romqa_closed", SAMPLE)["results"]["romqa_closed"]
    # Recall is 1 in one cluster and 0 in the other, so there are two observations and not six.
    assert (row["recall,none"], row["recall_stderr,none"]) == (0.5, 0.5)


def test_a_score_that_is_no_number_is_not_a_rejection(evaluate, believing):
    model = believing(lambda _, label: float("nan") if label == "Mars" else 1)
    assert evaluate(model, "romqa_gold", SAMPLE)["results"]["romqa_gold"]["unscored,none"] == 3


def test_the_test_split_has_predictions_and_no_scores(shared, evaluate, scripted):
    model = scripted(lambda _: "Kirklode", lambda _, option: -1.0 - ("no" in option))
    options = {"romqa_dir": str(shared / "golden/romqa"), "split": "test"}
    results = evaluate(model, "romqa", options, num_fewshot=1)
    assert results["results"].keys() == {"romqa_open", "romqa_closed", "romqa_gold"}
    for task, row in results["results"].items():
        assert {key: row[key] for key in row if ",none" in key and "stderr" not in key} == {
            "unlabelled,none": 3
        }
        assert all(predicted(results, task))


@pytest.mark.parametrize("split", ["dev", "train"])
def test_candidates_share_balanced_shots_from_other_clusters(evaluate, believing, split):
    model = believing(lambda *_: 1)
    evaluate(model, "romqa_closed", SAMPLE | {"split": split}, num_fewshot=2)
    openings = {}
    for prompt, _ in model.seen:
        shots, question = prompt.rpartition("Question: ")[0], asked(prompt)[0]
        assert openings.setdefault(question, shots) == shots
        assert sorted(re.findall(r"Answer: (\w+)", shots)) == ["no", "yes"]
        assert question.split()[3] not in shots  # a cluster's questions are all about one noun
    assert len(openings) == 6


def test_prompts_are_built_a_few_at_a_time_and_logged_for_the_first(
    evaluate, believing, monkeypatch
):
    monkeypatch.setattr(candidates, "_CANDIDATES_PER_CALL", 5)
    model, calls = believing(lambda _, label: len(label) - 5.5), []
    score = model.loglikelihood
    model.loglikelihood = lambda requests: calls.append(len(requests)) or score(requests)
    results = evaluate(model, "romqa_gold", SAMPLE | {"logged_questions": 1})
    assert max(calls) == 10
    assert predicted(results, "romqa_gold")[2:4] == [
        ["Switzerland", "Belgium", "Poland"],
        ["Jupiter", "Saturn"],
    ]
    first, second = (row["trace"]["requests"][0] for row in results["samples"]["romqa_gold"][:2])
    assert first["candidates"][1]["prompt"] == (
        "Question: Which of these countries border France?\n"
        "Evidence: Spain borders France and Portugal.\n"
        "Is Spain one of the answers to the question, yes or no?\nAnswer:"
    )
    assert "candidates" not in second


def test_rag_picks_among_each_candidates_sentences(evaluate, believing, monkeypatch, tmp_path):
    def worst_first(rows):
        for candidate in rows[0]["candidates"]:
            candidate["dpr"] = ["Snow is white.", f"{candidate['text']} is large.", "Rain is wet."]

    reader = believing(lambda *_: 1)
    monkeypatch.setattr(rag, "load_engine", lambda *_: engine_for(reader))
    model = rag.Rag(retriever="bm25", k=1, pretrained="unused")
    evaluate(model, "romqa_closed", own_file(tmp_path, worst_first), limit=1)
    assert len(reader.seen) == 8
    assert all(f"Evidence: {asked(text)[1]} is large.\n" in text for text, _ in reader.seen)


@pytest.mark.parametrize("with_evidence", [True, False])
def test_a_corpus_is_searched_for_each_candidate(
    evaluate, believing, monkeypatch, tmp_path, with_evidence
):
    names = ["Poland", "Spain", "Belgium", "Switzerland"]
    passages = [json.dumps({"id": name, "text": f"{name} is large."}) for name in names]
    (tmp_path / "corpus.jsonl").write_text("\n".join(passages))
    index = str(tmp_path / "index")
    main(["index", str(tmp_path / "corpus.jsonl"), "--output_path", index, "--retriever", "bm25"])
    reader = believing(lambda *_: 1)
    monkeypatch.setattr(rag, "load_engine", lambda *_: engine_for(reader))
    model = rag.Rag(index=index, k=1, pretrained="unused")
    evaluate(model, "romqa_closed", SAMPLE | {"with_evidence": with_evidence}, limit=1)
    assert {asked(text)[1] for text, _ in reader.seen} == set(names)
    assert all(f"{asked(text)[1]} is large." in text for text, _ in reader.seen)


def test_a_real_model_is_scored_on_the_whole_word_after_a_chat_prompt(evaluate, smol):
    from lm_eval.api.instance import Instance

    options = SAMPLE | {"with_evidence": False}
    results = evaluate(smol, "romqa_gold", options, limit=1, apply_chat_template=True)
    (row,) = results["samples"]["romqa_gold"]
    prompt = row["trace"]["requests"][0]["candidates"][2]["prompt"]
    assert prompt.endswith("assistant\n")
    assert asked(prompt)[1] == "Belgium"
    direct = smol.loglikelihood([Instance("", {}, (prompt, word), 0) for word in ("no", "yes")])
    assert [own[0][2] for own in row["resps"]] == pytest.approx([d[0] for d in direct], abs=1e-3)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda rows: rows[1].pop("complete_answer"), {}, r"row 2 .* lacks complete_answer"),
        (lambda rows: rows[2]["candidates"][0].pop("is_answer"), {}, r"row 3 .* lacks is_answer"),
        (lambda rows: rows[0]["candidates"][1].pop("dpr"), {}, "candidates.1.dpr': it is missing"),
        (lambda rows: rows[0]["candidates"].clear(), {}, "has no candidates"),
        (lambda rows: rows[3].update(id="1"), {}, "rows 1 and 4 both have the id 1"),
        (lambda rows: rows[0].pop("constraints"), {"question_form": "constraints"}, "no constr"),
        (
            lambda rows: rows[0]["candidates"][0].pop("dpr_score"),
            {"baseline_inputs": True},
            "lacks a dpr_score",
        ),
    ],
)
def test_a_faulty_file_is_refused(tmp_path, change, options, message):
    with pytest.raises(UserError, match=message):
        load_tasks(["romqa_closed"], own_file(tmp_path, change) | options)
