import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from lm_eval_reasoning.scorers.paired import mean_interval, paired_difference

PAIRS = st.lists(st.tuples(st.floats(0, 1), st.floats(0, 1)), min_size=2, max_size=30)


def test_the_interval_is_that_of_the_paired_t_test():
    first, second = np.random.default_rng(0).random((2, 40)).tolist()
    expected = stats.ttest_rel(first, second).confidence_interval(0.95)
    assert paired_difference(first, second)[1:] == pytest.approx(tuple(expected))


def test_pairing_takes_out_the_rows_own_difficulty():
    second = [0.0, 0.8, 0.1, 0.7]
    assert paired_difference([x + 0.1 for x in second], second) == pytest.approx((0.1, 0.1, 0.1))
    assert mean_interval(second).low < 0


def test_one_row_has_no_interval():
    assert paired_difference([1.0], [0.25]) == (0.75, None, None)


def test_rows_must_match():
    with pytest.raises(ValueError, match="shorter"):
        paired_difference([1.0, 0.0], [1.0])


@given(PAIRS)
def test_swapping_the_systems_mirrors_the_interval(pairs):
    first, second = zip(*pairs, strict=True)
    value, low, high = paired_difference(first, second)
    assert low <= value <= high
    assert paired_difference(second, first) == pytest.approx((-value, -high, -low))
