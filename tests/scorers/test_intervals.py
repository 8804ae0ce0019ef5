import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from lm_eval_reasoning.scorers.intervals import SHARE
from lm_eval_reasoning.scorers.paired import mean_interval, paired_difference


@pytest.mark.parametrize(("right", "rows"), [(0, 2), (0, 50), (1, 7), (13, 40), (40, 40), (3, 900)])
def test_right_or_wrong_rows_get_clopper_and_pearsons_interval(right, rows):
    expected = stats.binomtest(right, rows).proportion_ci(method="exact")
    found = mean_interval([1.0] * right + [0.0] * (rows - right), SHARE)
    assert found[1:] == pytest.approx(tuple(expected), abs=1e-9)


def test_partial_credit_gets_the_quantiles_of_the_dirichlet_mean():
    values = np.random.default_rng(0).beta(0.4, 0.8, 30)
    weights = stats.dirichlet(np.ones(31)).rvs(40_000, random_state=0)
    low, high = (weights @ np.append(values, extra) for extra in (0, 1))
    expected = np.quantile(low, 0.025), np.quantile(high, 0.975)
    assert mean_interval(values.tolist(), SHARE)[1:] == pytest.approx(expected, abs=0.004)


def test_with_many_rows_it_nears_students_interval():
    values = np.random.default_rng(0).random(5000)
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert mean_interval(values.tolist(), SHARE)[1:] == pytest.approx(tuple(expected), abs=2e-4)


@given(st.lists(st.tuples(st.floats(0, 1), st.floats(0, 1)), min_size=2, max_size=30))
def test_a_bounded_interval_is_possible_and_never_a_point(pairs):
    first, second = zip(*pairs, strict=True)
    found = [(0, mean_interval(first, SHARE)), (-1, paired_difference(first, second, SHARE))]
    for floor, (value, low, high) in found:
        assert floor <= low <= value <= high <= 1
        assert high - low > 0.05
