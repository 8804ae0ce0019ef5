"""The rows here are made up."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lm_eval_reasoning.scorers import lila
from lm_eval_reasoning.scorers.programs import printed_answers


@pytest.mark.parametrize(
    ("prediction", "gold", "exact_match", "f1"),
    [
        ("1200.0", "1,200", 1, 1),
        ("She has 7 apples.", "7.00", 1, 1),
        ("0.30000000000000004", ".3", 1, 1),
        ("1e3", "1000", 1, 1),
        ("-0.0", "0", 1, 1),
        ("Two  Days", "two days", 1, 1),
        ("x = [5] dollars", "5 km/h", 1, 1),
        ("sqrt(2)", "2", 0, 0),
        ("x**2", "2*y", 0, 0),
        ("pi/2", "2", 0, 0),
        ("x-2", "-2", 0, 0),
        ("x + 2", "2", 0, 0.5),
        ("2", r"2\pi", 0, 0),
        ("-5", "5", 0, 0),
        ("1,2", "12", 0, 0),
        ("10", "100", 0, 0),
        ("9007199254740993", "9007199254740992", 0, 0),
        ("1234567890123.5", "1234567890123.25", 0, 0),
        ("3 4", "3", 0, 2 / 3),
        ("a a b", "a a a c", 0, 4 / 7),
        ("", "", 0, 0),
    ],
)
def test_text_scores(prediction, gold, exact_match, f1):
    scores = lila.text_scores([prediction], [gold])
    assert scores == {"exact_match": exact_match, "f1": pytest.approx(f1)}


TEXTS = st.text("019.,-e aB\n", max_size=12).filter(str.strip)


@given(TEXTS, TEXTS)
def test_scores_are_symmetric_and_bounded(first, second):
    scores = lila.text_scores([first], [second])
    assert scores == lila.text_scores([second], [first])
    assert 0 <= scores["exact_match"] <= scores["f1"] <= 1
    assert lila.text_scores([first], [first]) == {"exact_match": 1, "f1": 1}


def test_program_scores():
    chatty, third, broken, silent, pair = printed_answers(
        ["print('2 steps'); print(8)", "print(1 / 3)", "print(8); 1 / 0", "", "print('1\\n8')"]
    )
    right, wrong = {"exact_match": 1, "f1": 1, "ran": 1}, {"exact_match": 0, "f1": 0, "ran": 1}
    assert lila.program_scores(chatty, "8") == right
    assert lila.program_scores(pair, "1 8") == right
    assert lila.program_scores(third, "0.33") == wrong
    assert lila.program_scores(third, "0.33", gold_run=third) == right
    assert lila.program_scores(chatty, "9", gold_run=broken) == wrong
    assert lila.program_scores(silent, "8", gold_run=silent) == wrong
    assert lila.program_scores(broken, "8") == {**wrong, "ran": 0}


def test_rows_whose_answer_is_code():
    assert lila.answer_is_code("mbpp_structured.json")
    assert not lila.answer_is_code("GSM8k_structured.json")
    assert lila.code_scores("\nx = a + b\n", "x = a + b") == {"exact_match": 1, "f1": 1, "ran": 1}
    assert lila.code_scores("x = a - b", "x = a + b")["f1"] == pytest.approx(0.8)
    assert lila.code_scores("x = a[0]", "return 0")["exact_match"] == 0
