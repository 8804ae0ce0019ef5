import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lm_eval_reasoning.scorers.dynamicqa import (
    clean,
    matches,
    matches_strictly,
    response_to_context,
)

phrases = st.lists(st.sampled_from(["film", "actor", "acting", "the", "Paris", "7"])).map(" ".join)


def cases(shared, name):
    return json.loads((shared / "golden/dynamicqa" / name).read_text())["cases"]


def test_accuracy_is_the_original_rule(shared):
    for case in cases(shared, "accuracy.json"):
        prediction, gold = case["input"]["prediction"], case["input"]["gold"]
        expected = case["as_coded"]
        assert matches(prediction, gold) == expected["correct"], case
        assert clean(prediction) == expected["cleaned"], case
        assert matches(clean(prediction), gold) == expected["correct_after_cleaning"], case


def test_stubborn_and_persuaded_are_the_original_flags(shared):
    for case in cases(shared, "stubborn_persuaded.json"):
        given = case["input"]
        flags = response_to_context(given["gold"], given["answer_q_only"], given["answer_context"])
        assert flags._asdict() == case["as_coded"], case


@given(phrases, phrases)
def test_matching_is_symmetric_and_ignores_case_and_punctuation(first, second):
    assert matches(first, second) == matches(second, first) == matches(f"{first.upper()}!", second)
    assert matches(first, first) == bool(first)


@given(phrases, phrases, phrases)
def test_an_instance_is_never_both_stubborn_and_persuaded(gold, without_context, with_context):
    response = response_to_context(gold, without_context, with_context)
    assert not (response.stubborn and response.persuaded)
    assert response.persuaded or not response.changed


@pytest.mark.parametrize(
    ("answer", "gold", "right"),
    [
        ("the Beatles.", "The Beatles", True),
        ("John Ford", "John Huston", False),
        ("actor", "film actor", False),
        ("It is Paris", "Paris", False),
        ("東京", "東京", True),
        ("The The.", "The The", True),
        ("", "The The", False),
        ("a", "!!!", False),
    ],
)
def test_strict_accuracy(answer, gold, right):
    assert matches_strictly(answer, gold) == right
