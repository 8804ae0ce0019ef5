import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import sem

from lm_eval_reasoning.scorers.estimates import mean_estimate

VALUES = st.lists(st.integers(0, 100).map(lambda n: n / 100), min_size=2, max_size=30)


@given(VALUES)
@pytest.mark.filterwarnings("ignore:Precision loss")
def test_independent_values_get_the_usual_error(values):
    assert mean_estimate(values) == pytest.approx(
        (sum(values) / len(values), sem(values)), abs=1e-9
    )


@given(VALUES)
def test_copies_within_a_cluster_add_no_certainty(values):
    clustered = mean_estimate(values * 3, list(range(len(values))) * 3)
    assert clustered == pytest.approx(mean_estimate(values), abs=1e-9)


def test_one_cluster_has_no_error():
    assert mean_estimate([0.0, 1.0], ["a", "a"]) == (0.5, None)
