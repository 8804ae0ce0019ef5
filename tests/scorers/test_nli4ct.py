import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lm_eval_reasoning.data.nli4ct import read_statements
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.scorers.nli4ct import majority, official_scores, read_verdict

E, C = "Entailment", "Contradiction"
DATA = "data/ai-systems/Task-2-SemEval-2024"


def unswapped(printed):
    other = {"Recall": "Precision", "Precision": "Recall"}
    parts = (key.rpartition("_") for key in printed)
    return {a + b + c: printed[a + b + other.get(c, c)] for a, b, c in parts}


def test_all_30_values_match_the_official_scorer(shared):
    cases = json.loads((shared / "golden/nli4ct/full_cases.json").read_text())
    golds = {
        name: read_statements(shared / DATA / name) for name in {c["gold"] for c in cases.values()}
    }
    for case in cases.values():
        statements = golds[case["gold"]]
        labels = [{"E": E, "C": C}[letter] for letter in case["labels"]]
        scores = official_scores(statements, dict(zip(statements, labels, strict=True)))
        assert list(scores) == list(case["scores"])
        assert scores == pytest.approx(unswapped(case["scores"]), abs=1e-9)


def test_an_unlabelled_file_is_no_reference(shared):
    statements = read_statements(shared / DATA / "practice_test.json")
    with pytest.raises(UserError, match="1,942 statements have no label"):
        official_scores(statements, dict.fromkeys(statements, E))


def test_the_reference_replies(shared):
    lines = (shared / "golden/nli4ct/verdicts.jsonl").read_text().splitlines()
    cases = {case["text"]: case["label"] for case in map(json.loads, lines)}
    assert {text: read_verdict(text) for text in cases} == cases


# Model-written and model-labelled.
REPLIES = {
    E: [
        "**Answer:**\n\n`entailed`",
        "YES.",
        "Yes the two trials both use letrozole",
        "True",
        "There is no contradiction between the report and the claim.",
        "The evidence doesn’t contradict it.",
        "The statement logically follows from the criteria.",
        "It is entailment rather than contradiction.",
        "Entailment or Contradiction? Entailment",
        "No deaths were reported. The statement is therefore correct.",
        "The claim that 3.5% had nausea is clearly true.",
        "The evidence supports the statement.",
        '```json\n{"reason": "nothing contradicts it", "label": "entailment"}\n```',
        "It is not only plausible, it is not false.",
        "<think>contradiction? It contradicts.</think>Entailment",
        "If the statement were false we would see deaths, so it is true.",
        "Entailment. That is my final answer.",
        "The doses match.\nYes",
        "It cannot be determined from cohort 1, but cohort 2 entails it.",
        "Final answer - yes",
    ],
    C: [
        "No, because the trial excludes men.",
        "False.",
        "The statement isn't supported.",
        "The statement does not follow.",
        "This doesn't make logical sense.",
        "I do not think that the statement is true.",
        "Yes, this is a contradiction.",
        "There is no entailment.",
        "The report fails to support the claim.",
        "The statement cannot be true.",
        "Answer: Let me see.\nThe doses differ, which contradicts the claim.",
        "The statement is incorrect: agent 2 is correct.",
        "The answer is **contradiction**, since entailment needs both.",
        "My answer: Entailment\nOn reflection, final answer: \\boxed{Contradiction}",
        "Not entailed",
        "The trial was open-label: 12 patients took part. This is contradictory.",
    ],
    None: [
        "No deaths occurred in the primary trial.",
        "No patient had anaemia",
        "The results are as follows:",
        "It follows that 12 patients took part.",
        "Agent 1 is correct about the dose.",
        "It is true that 40 patients took part.",
        "Contradiction seems likely. Final Answer:",
        "The answer is",
        "It is neither entailed nor contradicted.",
        "Answer with Entailment/Contradiction.",
        "There is not enough information to say that the statement is true.",
        "Is the statement true?",
        "We must decide whether the statement is true.",
        "<think>This is entailment because",
        '{"answer": "unknown", "reason": "it may contradict"}',
        "yes or no",
        "Entailment seemed right, but I am not sure.",
        "The false positive rate is 5%.",
    ],
}


@pytest.mark.parametrize(
    ("text", "label"), [(text, label) for label, texts in REPLIES.items() for text in texts]
)
def test_the_rules_hold_in_other_words(text, label):
    assert read_verdict(text) == label


def test_replies_of_chat_models_and_debating_agents():
    """They are model-written and model-labelled."""
    lines = Path(__file__).with_name("nli4ct_replies.jsonl").read_text("utf-8").splitlines()
    cases = {case["text"]: case["label"] for case in map(json.loads, lines)}
    assert {text: read_verdict(text) for text in cases} == cases


ALL_REPLIES = st.sampled_from([text for texts in REPLIES.values() for text in texts])


@given(ALL_REPLIES)
def test_letter_case_and_outer_space_change_nothing(text):
    assert read_verdict(f"\n {text.upper()} \n") == read_verdict(text)


@given(st.text() | ALL_REPLIES.filter(lambda text: "think>" not in text), st.sampled_from([E, C]))
def test_a_final_answer_overrules_whatever_came_before(text, label):
    assert read_verdict(f"{text}\nFinal Answer: {label}") == label


@given(st.lists(st.sampled_from([E, C, None]), min_size=1))
def test_entailment_needs_more_than_half(verdicts):
    others = len(verdicts) - verdicts.count(E)
    assert majority(verdicts) == (E if verdicts.count(E) > others else C)
