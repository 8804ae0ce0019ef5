import csv
import hashlib
import json
import random

import pytest
from scipy.stats import bootstrap
from sklearn.metrics import f1_score

from lm_eval_reasoning.data.sources import SAMPLES
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.plugin.launch import load_tasks

E, C = "Entailment", "Contradiction"
SAMPLE = {"data": "sample"}
OURS = json.loads((SAMPLES / "nli4ct/statements.json").read_text())


def golden(shared, name):
    return json.loads((shared / "golden/nli4ct" / name).read_text())


def row_of(results):
    (row,) = results["results"].values()
    return {key.removesuffix(",none"): value for key, value in row.items()}


def logged(results):
    (rows,) = results["samples"].values()
    return {row["doc"]["id"]: row for row in rows}


def test_every_dev_prompt_is_the_originals(shared, shared_data, evaluate, scripted):
    rows = logged(evaluate(scripted(reply=lambda prompt: ""), "nli4ct_dev_gen"))
    prompts = {key: row["trace"]["requests"][0]["prompt"] for key, row in rows.items()}
    hashes = {key: hashlib.sha256(text.encode()).hexdigest() for key, text in prompts.items()}
    assert hashes == golden(shared, "prompts.json")["dev_sha256"]


def test_the_table_agrees_with_the_official_scorer_on_a_real_submission(shared, shared_data):
    from lm_eval_reasoning.contracts.record import Exchange, Record

    expected = golden(shared, "fzi_wim_expected.json")
    given = json.loads((shared.parent / expected["predictions"]).read_text())
    (task,) = load_tasks(["nli4ct_test_gen"], {}).values()
    records = [
        Record(place, doc, [Exchange({}, [given[doc["id"]]["Prediction"]])])
        for place, doc in enumerate(task.eval_docs)
    ]
    task.judge(records)
    ours = {name: estimate.value for name, estimate in task.report(records).items()}
    scores, paired = expected["scores"], expected["paired_consistency"]
    wanted = {
        "f1": scores["Control_F1"],
        "precision": scores["Control_Recall"],
        "recall": scores["Control_Precision"],
        "contrast_f1": scores["Contrast_F1"],
        "faithfulness": scores["Faithfulness"],
        "consistency": scores["Consistency"],
        "paired_consistency": paired["Consistency"],
        "faithfulness_numerical_contradiction": scores["Numerical_Cont_Faithfulness"],
        "consistency_text_appended": scores["Definitions_Consistency"],
        "paired_consistency_paraphrase": paired["Para_Consistency"],
    }
    assert {name: ours[name] for name in wanted} == pytest.approx(wanted, abs=1e-9)


def test_tfidf_is_the_organisers_baseline(shared, shared_data, evaluate):
    expected = golden(shared, "tfidf_dev.json")
    results = evaluate("tfidf", "nli4ct_dev")
    row, rows = row_of(results), logged(results)
    assert round(row["f1"], 4) == 0.5024
    assert [row["precision"], row["recall"], row["acc"]] == pytest.approx(
        [expected["precision"], expected["recall"], expected["accuracy"]]
    )
    for key, wanted in expected["predictions"].items():
        assert rows[key]["filtered_resps"] == [wanted["Prediction"]]
        distance = rows[key]["trace"]["requests"][0]["distance"]
        assert distance == pytest.approx(wanted["mean_distance"], abs=1e-9)
    gold, given = zip(
        *((r["doc"]["label"] == E, r["filtered_resps"] == [E]) for r in rows.values()), strict=True
    )
    resampled = bootstrap(
        (gold, given), f1_score, paired=True, n_resamples=400, method="basic", random_state=0
    )
    assert row["f1_stderr"] == pytest.approx(resampled.standard_error, rel=0.15)


def test_tfidf_gives_both_forms_one_answer_and_refuses_other_tasks(evaluate):
    ranked, written = (
        logged(evaluate("tfidf", t, SAMPLE)) for t in ("nli4ct_test", "nli4ct_test_gen")
    )
    assert {k: r["filtered_resps"] for k, r in ranked.items()} == {
        k: r["filtered_resps"] for k, r in written.items()
    }
    with pytest.raises(UserError, match="cannot do strategyqa_qa"):
        evaluate("tfidf", "strategyqa_qa", SAMPLE)
    with pytest.raises(UserError, match="Remove --apply_chat_template"):
        evaluate("tfidf", "nli4ct_dev", SAMPLE, apply_chat_template=True)


def test_a_tie_does_not_favour_the_gold_label(evaluate, scripted):
    row = row_of(evaluate(scripted(logprob=lambda *pair: -1.0), "nli4ct_test", SAMPLE))
    assert (row["acc"], row["f1"], row["undecided"], row["faithfulness"]) == (0.5, 0, 1, 1)


def test_a_vote_needs_more_than_half_and_counts_the_undecided(evaluate, scripted):
    replies = {"by mouth.": iter([E, "It entails.", "Hm"]), "more adverse": iter([E, "Hm", "Hm"])}

    def reply(prompt):
        return next((next(left) for words, left in replies.items() if words in prompt), C)

    results = evaluate(scripted(reply=reply), "nli4ct_dev_gen", SAMPLE | {"majority_voting": 3})
    assert [row["filtered_resps"][0] for row in logged(results).values()] == [E, C, C, C]
    assert row_of(results)["undecided"] == pytest.approx(3 / 12)
    assert row_of(results)["f1"] == pytest.approx(2 / 3)


def test_a_limit_keeps_contrast_sets_together(evaluate):
    rows = logged(evaluate("tfidf", "nli4ct_test", SAMPLE, limit=3))
    assert list(rows) == ["oral", "oral-paraphrase", "oral-negated"]
    assert {row["trace"]["cluster"] for row in rows.values()} == {"oral"}


@pytest.fixture
def long_trials(tmp_path):
    for trial, drug in (("A", "aspirin"), ("B", "insulin")):
        lines = [f"  Line {number} is about {drug}." for number in range(300)]
        lines[250] = f"  Migraine struck {len(drug)} patients of {trial}."
        (tmp_path / f"{trial}.json").write_text(json.dumps({"Results": lines}))
    row = {"Section_id": "Results", "Primary_id": "A", "Secondary_id": "B", "Label": E}
    path = tmp_path / "statements.txt"
    path.write_text(json.dumps({"s": row | {"Statement": "Both saw migraine."}}))
    return {"data_file": str(path), "reports_dir": str(tmp_path)}


def test_both_reports_are_shortened_and_never_the_statement(evaluate, flan, long_trials):
    results = evaluate(flan, "nli4ct_dev", long_trials)
    first, second = logged(results)["s"]["trace"]["requests"]
    prompt = first["prompt"]
    assert prompt == second["prompt"]
    assert 500 < len(flan.tok_encode(prompt)) <= 512
    assert prompt.endswith("Does this imply that Both saw migraine.? Entailment or Contradiction?")
    primary, secondary = prompt.split(" Secondary trial evidence: ")
    assert primary.startswith("Primary trial evidence:   Line 0 is about aspirin.  Line 1 ")
    assert abs(primary.count("aspirin") - secondary.count("insulin")) <= 1
    assert "insulin" not in primary
    assert row_of(results)["shortened_evidence"]


def test_rag_picks_lines_from_each_report(evaluate, long_trials):
    arguments = {"pretrained": "google/flan-t5-small", "retriever": "bm25", "k": 2}
    rows = logged(evaluate("rag", "nli4ct_dev", long_trials, model_args=arguments, device="cpu"))
    assert rows["s"]["trace"]["requests"][0]["prompt"].startswith(
        "Primary trial evidence:   Line 0 is about aspirin.  Migraine struck 7 patients of A. "
        "Secondary trial evidence:   Line 0 is about insulin.  Migraine struck 7 patients of B. \n"
    )


def test_exemplars_are_short_training_statements(shared_data):
    (task,) = load_tasks(["nli4ct_dev"], {}).values()
    pool = task.exemplars()
    assert len(pool) > 100
    assert {doc["label"] for doc in pool} == {E, C}
    assert not {doc["id"] for doc in pool} & {doc["id"] for doc in task.eval_docs}


def test_spelt_signs_are_known_to_t5(shared_data, flan):
    def unknown(options):
        (task,) = load_tasks(["nli4ct_dev"], options).values()
        texts = [task.doc_to_text(doc) for doc in task.eval_docs]
        return sum(flan.tokenizer.unk_token_id in ids for ids in flan.tokenizer(texts).input_ids)

    assert unknown({"spell_signs": True}) < unknown({}) / 5


def own(tmp_path, text):
    (path := tmp_path / "mine").write_text(text, encoding="utf-8")
    return {"data_file": str(path), "reports_dir": str(SAMPLES / "nli4ct")}


def docs_of(options):
    return list(load_tasks(["nli4ct_test"], options)["nli4ct_test"].eval_docs)


@pytest.mark.parametrize("write_pair", [json.dumps, str])
def test_a_table_of_statements_reads_like_the_organisers_file(tmp_path, write_pair):
    names = ["id", "type", "section_id", "primary_id", "secondary_id", "statement", "label"]
    with (tmp_path / "table").open("w", newline="") as file:
        writer = csv.DictWriter(file, [*names, "intervention", "causal_type"], delimiter=";")
        writer.writeheader()
        for key, row in OURS.items():
            cells = {name.lower(): value for name, value in row.items()} | {"id": key}
            cells |= {"label": cells["label"].upper(), "section_id": cells["section_id"].lower()}
            if "causal_type" in cells:
                cells["causal_type"] = write_pair(cells["causal_type"])
            cells["primary_id"] = cells["primary_id"].swapcase()
            writer.writerow(cells)
    assert docs_of(own(tmp_path, "\ufeffMine\n" + (tmp_path / "table").read_text())) == docs_of(
        SAMPLE
    )


def test_a_data_frame_keeps_its_ids_and_its_blank_fields_are_absent(tmp_path):
    blank = {"Secondary_id": "", "Intervention": " ", "Causal_type": ""}
    frame = {n: blank | row | {"ID": key} for n, (key, row) in enumerate(OURS.items())}
    assert docs_of(own(tmp_path, json.dumps(frame))) == docs_of(SAMPLE)


def test_a_labelled_contrast_item_needs_its_controls_label(tmp_path):
    control = next(row["Causal_type"][1] for row in OURS.values() if "Causal_type" in row)
    with pytest.raises(UserError, match=f"control item {control} needs one too"):
        docs_of(own(tmp_path, json.dumps(OURS | {control: OURS[control] | {"Label": None}})))


def test_the_order_of_a_file_does_not_split_a_contrast_set(tmp_path):
    shuffled = dict(random.Random(0).sample(list(OURS.items()), len(OURS)))
    sets = [doc["control_id"] for doc in docs_of(own(tmp_path, json.dumps(shuffled)))]
    assert sets == sorted(sets, key=sets.index)


def test_unlabelled_statements_get_answers_and_no_scores(tmp_path, evaluate):
    bare = {key: {k: v for k, v in OURS[key].items() if k != "Label"} for key in ("oral", "age")}
    results = evaluate("tfidf", "nli4ct_dev", own(tmp_path, json.dumps(bare)))
    assert row_of(results)["unlabelled"] == 2
    assert not {"f1", "acc"} & row_of(results).keys()
    assert all(row["filtered_resps"][0] in (E, C) for row in logged(results).values())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"Label": "Neutral"}, "statement oral, field 'label'"),
        ({"Type": "Comparison"}, "a Comparison needs one"),
        ({"Type": None, "Statement": "The secondary trial differs."}, "Name that trial"),
        ({"Primary_id": "GONE"}, "needs the section Intervention of GONE.json"),
        ({"Causal_type": ["Altering", "gone"]}, "gone is no control item"),
        ({"Causal_type": "Altering"}, "the kind and the control item's id"),
        ({"Intervention": "Paraphrase"}, "with an intervention needs one"),
    ],
)
def test_a_bad_statement_is_named(tmp_path, change, message):
    with pytest.raises(UserError, match=message):
        docs_of(own(tmp_path, json.dumps({"oral": OURS["oral"] | change})))


def test_an_id_that_is_given_twice_is_refused(tmp_path):
    entry = f'"oral": {json.dumps(OURS["oral"])}'
    with pytest.raises(UserError, match="two statements with the id oral"):
        docs_of(own(tmp_path, f"{{{entry}, {entry}}}"))
