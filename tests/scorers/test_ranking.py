import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lm_eval_reasoning.scorers.ranking import choice_credit, first_word, is_hit

SCORES = st.dictionaries(st.text(max_size=3), st.floats(max_value=0), min_size=1, max_size=6)


@given(SCORES)
def test_the_credits_of_all_options_add_up_to_one(scores):
    assert sum(choice_credit(scores, option) for option in scores) == pytest.approx(1)


@given(SCORES)
def test_the_order_of_the_options_does_not_matter(scores):
    backwards = dict(reversed(scores.items()))
    assert all(choice_credit(scores, o) == choice_credit(backwards, o) for o in scores)


def test_rounding_does_not_break_a_tie():
    means = {str(n): float(np.full(n, -10.377, np.float32).sum()) / n for n in range(1, 41)}
    assert len(set(means.values())) > 1
    assert choice_credit(means, "7") == 1 / 40
    assert choice_credit({"a": -1.0, "b": -1.0001}, "a") == 1


def test_nan_is_no_answer():
    with pytest.raises(ValueError, match="NaN"):
        choice_credit({"a": -1.0, "b": math.nan}, "a")


@pytest.mark.parametrize(
    ("guess", "target", "hit"),
    [
        (" the Sun.", "sun", True),
        ("New", "New Zealand", True),
        ("United States", "the United States", True),
        ("A", "a", True),
        ("%", "%", True),
        ("Zealand", "New Zealand", False),
        ("the", "the United States", False),
        ("sunlight", "sun", False),
        ("s", "sun", False),
        ("", "sun", False),
        ("3,500", "3,000", False),
        ("not yes", "no", False),
    ],
)
def test_a_hit_is_the_targets_first_word(guess, target, hit):
    assert is_hit([guess], target) is hit


@given(st.text())
def test_a_text_hits_itself_unless_it_is_blank(text):
    assert is_hit([text], text) == bool(text.strip()) == bool(first_word(text))
