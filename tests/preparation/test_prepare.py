import json
import re
import sys
from importlib.util import find_spec

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lm_eval_reasoning.cli import main
from lm_eval_reasoning.data.rows import read_rows
from lm_eval_reasoning.data.statements import QuestionRow, RankingRow
from lm_eval_reasoning.preparation import files
from lm_eval_reasoning.preparation.masking import mask_rows

PAPER = "McGill-NLP/retriever-lm-reasoning/data"
RAW = {
    "question": "What melts?",
    "answer": "ice",
    "hypothesis": "heat melts ice",
    "context": "sent1: heat melts a solid sent2: rain is water sent3: ice is a solid",
    "proof": "sent3 & sent1 -> hypothesis; ",
}


def capitalised_words(texts):
    """A stand-in for spaCy."""
    return [[word.span() for word in re.finditer(r"[A-Z]\w+", text)] for text in texts]


def mask(hypothesis, facts, distractors=9, seed=0):
    row = QuestionRow(question="?", answer=["a"], facts=facts, hypothesis=hypothesis)
    return mask_rows([row], capitalised_words, distractors, seed)[0]


def prepare(folder, *arguments):
    return main(["prepare", *map(str, arguments), "--output_path", str(folder)])


def load(path):
    return json.loads(path.read_text())


def test_the_shipped_qa_files_are_rebuilt_without_spacy(shared_data, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "spacy", None)
    assert prepare(tmp_path, "entailmentbank", "--kinds", "qa") == 0
    for task in (1, 2, 3):
        built = load(tmp_path / "qa" / f"entailmentbank_task{task}_test.json")
        shipped = load(shared_data / PAPER / "qa" / f"entailment_{task}_test.json")
        assert len(built) == 340
        for ours, theirs in zip(built, shipped, strict=True):
            assert set(ours.pop("gold_facts")) >= set(theirs.pop("gold_facts"))
            assert ours == theirs
    # Task 1 has no distractors, so the complete gold facts are all its facts.
    rows = load(tmp_path / "qa" / "entailmentbank_task1_test.json")
    assert all(set(row["gold_facts"]) == set(row["facts"]) for row in rows)


def test_strategyqa_has_the_shipped_questions_and_answers(shared_data, tmp_path):
    assert prepare(tmp_path, "strategyqa", "--kinds", "qa") == 0
    # The paper's file keeps stray spaces around a question.
    rows = load(tmp_path / "qa" / "strategyqa.json")
    built = {tuple(row["question"].split()): row for row in rows}
    for row in load(shared_data / PAPER / "qa" / "strategyqa_test.json"):
        ours = built[tuple(row["question"].split())]
        assert (ours["answer"], ours["facts"]) == (row["answer"], row["facts"])


@pytest.mark.skipif(not find_spec("en_core_web_sm"), reason="needs spaCy's en_core_web_sm")
def test_spacy_masks_what_the_paper_masked(shared_data, tmp_path):
    raw = shared_data / PAPER / "raw/entailmentbank/task_1/test.jsonl"
    (tmp_path / "first.jsonl").write_text("\n".join(raw.read_text().splitlines()[:40]))
    assert prepare(tmp_path, "entailmentbank", "--raw_file", tmp_path / "first.jsonl") == 0
    built = read_rows(tmp_path / "lm" / "first.json", RankingRow)
    shipped = load(shared_data / PAPER / "lm" / "entailment_1_test.json")
    # The paper's files have a space between a last blank and the full stop.
    known = {(row["query"].replace("] .", "]."), row["target"][0]) for row in shipped}
    assert sum((row.query, row.target[0]) in known for row in built) > 0.85 * len(built) > 20


def test_the_last_entity_is_masked_and_other_entities_are_the_wrong_options():
    query, target = mask("is Oslo in Norway?", ["see NORWAY, Peru and Peru.", "it is in Mexico"])
    # A fact with no full stop keeps its last letter.
    assert (query, target[0], sorted(target[1:])) == (
        "is Oslo in [MASK]?",
        "Norway",
        ["Mexico", "Peru"],
    )


def test_without_entities_listed_nouns_serve():
    assert mask("Heat turns ice to water.", ["water is a liquid."]) == (
        "Heat turns ice to [MASK].",
        ["water", "liquid"],
    )
    assert mask("Heat is nice.", ["water is a liquid."]) is None
    assert mask("Heat turns ice to water.", ["water is wet."]) is None


@given(
    st.lists(st.sampled_from(["Oslo", "OSLO", "ice", "sun", "Sun", "is", ","]), min_size=1),
    st.data(),
)
def test_the_truth_fills_the_blank_and_no_option_repeats(words, data):
    sentence = " ".join(words) + "."
    if masked := mask(sentence, [" ".join(data.draw(st.permutations(words)))]):
        assert masked.query.replace("[MASK]", masked.target[0]) == sentence
        assert 1 < len(masked.target) == len({option.lower() for option in masked.target})


def test_a_seed_fixes_draws_and_splits(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "load_spacy", lambda model: (capitalised_words, "stand-in"))
    rows = [RAW | {"hypothesis": f"{n} times heat melts ice"} for n in range(20)]
    (tmp_path / "own.json").write_text(json.dumps(rows))

    def built(name, seed):
        raw = ["--raw_file", tmp_path / "own.json", "--split", "--seed", seed]
        assert prepare(tmp_path / name, "entailmentbank", *raw) == 0
        return {f"{p.parent.name}/{p.stem}": load(p) for p in (tmp_path / name).glob("*/*.json")}

    first = built("a", 1)
    assert first == built("b", 1) != built("c", 2)
    ids = {name: [row["dataset_id"] for row in rows] for name, rows in first.items()}
    parts = [ids[f"qa/own_{part}"] for part in ("test", "dev", "train")]
    assert parts == [ids[f"lm/own_{part}"] for part in ("test", "dev", "train")]
    assert (list(map(len, parts)), set().union(*parts)) == ([7, 5, 8], set(range(20)))
    assert first["qa/own_dev"][0]["gold_facts"] == ["Ice is a solid.", "Heat melts a solid."]
    assert len({row["target"][1] for row in first["lm/own_train"]}) > 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"proof": "sent4 & sent1 -> hypothesis"}, "row 1, field 'proof': it uses sent4"),
        (
            {"context": "sent3: ice is cold sent1: heat melts"},
            "field 'context': it must number its facts",
        ),
        ({"hypothesis": None}, "field 'hypothesis': it is missing"),
        ({}, "needs the 'spacy' extra"),
    ],
)
def test_faults_are_named_and_nothing_is_written(tmp_path, capsys, monkeypatch, change, message):
    monkeypatch.setitem(sys.modules, "spacy", None)
    (tmp_path / "own.json").write_text(json.dumps([RAW | change]))
    assert prepare(tmp_path / "out", "entailmentbank", "--raw_file", tmp_path / "own.json") == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
