import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lm_eval_reasoning.scorers.qa import answer_metrics, normalize, retrieval_recall

PHRASES = st.lists(st.sampled_from(["the", "Sun", "sun.", "a", "moon", "é", "-"])).map(" ".join)


def test_reference_values(shared):
    cases = (shared / "golden/qa-metrics.jsonl").read_text().splitlines()
    assert cases
    names = {"f1": "multiset_f1", "exact_match": "exact_match"}
    for case in map(json.loads, cases):
        assert normalize(case["prediction"]) == case["expected"]["normalized_prediction"]
        for name, value in answer_metrics(case["prediction"], case["answers"][0]).items():
            expected = case["expected"][names.get(name, name.removeprefix("paper_"))]
            assert value == pytest.approx(expected, abs=1e-9), (case["note"], name)


def test_the_paper_counts_a_repeated_token_once():
    metrics = answer_metrics("day by day", "day by day")
    assert (metrics["f1"], metrics["paper_f1"]) == (1, pytest.approx(2 / 3))


@given(PHRASES, PHRASES)
def test_scores_are_bounded_and_symmetric(first, second):
    forward, backward = answer_metrics(first, second), answer_metrics(second, first)
    assert all(0 <= value <= 1 for value in forward.values())
    assert forward["f1"] == backward["f1"]
    assert forward["paper_precision"] == backward["paper_recall"]


def test_recall_counts_distinct_gold_facts():
    assert retrieval_recall(["A fact. ", "other"], ["a fact.", "A fact.", "missed"]) == 0.5
