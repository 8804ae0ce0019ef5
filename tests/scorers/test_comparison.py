from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from lm_eval_reasoning.scorers.comparison import Measured, compare, holm, score_interval
from lm_eval_reasoning.scorers.intervals import SHARE

TRIALS = 1000
# A true rate of 5% goes past this in one simulation of 200.
MOST_ERRORS = stats.binom.ppf(0.995, TRIALS, 0.05)


def measured(numerators, denominators=None, clusters=None):
    tops = np.atleast_2d(np.asarray(numerators, float))
    bottoms = tops * 0 + 1 if denominators is None else np.atleast_2d(denominators).astype(float)
    return Measured(tops, bottoms, np.arange(tops.shape[1]) if clusters is None else clusters)


def f1(gold, said, clusters=None):
    return measured(2 * gold * said, gold + said, clusters)


@pytest.mark.parametrize(("wins", "losses"), [(9, 2), (5, 5), (1, 0), (40, 71)])
def test_right_or_wrong_rows_get_mcnemars_exact_test(wins, losses):
    first, second = [1] * wins + [0] * losses + [1, 0], [0] * wins + [1] * losses + [1, 0]
    found = compare(measured(first), measured(second), SHARE)
    assert found.test == "McNemar"
    assert found.p == pytest.approx(stats.binomtest(wins, wins + losses).pvalue)


def test_other_rows_get_the_paired_t_test():
    first, second = np.random.default_rng(0).normal(size=(2, 40))
    found, expected = compare(measured(first), measured(second)), stats.ttest_rel(first, second)
    assert found.p == pytest.approx(expected.pvalue)
    assert found.difference[1:] == pytest.approx(tuple(expected.confidence_interval()))
    alone = stats.ttest_1samp(first, 0).confidence_interval()
    assert score_interval(measured(first))[1:] == pytest.approx(tuple(alone))


def test_equal_clusters_give_the_t_test_of_their_means():
    first, second = np.random.default_rng(1).random((2, 30, 4))
    clusters = np.repeat(np.arange(30), 4)
    found = compare(*(measured(own.ravel(), clusters=clusters) for own in (first, second)))
    assert found.p == pytest.approx(stats.ttest_rel(first.mean(1), second.mean(1)).pvalue)


def test_seeds_that_alone_vary_give_welchs_test():
    first, second = [0.50, 0.58, 0.53], [0.41, 0.47, 0.40, 0.45]
    systems = (measured(np.repeat([own], 50, axis=0).T) for own in (first, second))
    expected = stats.ttest_ind(first, second, equal_var=False).pvalue
    assert compare(*systems).p == pytest.approx(expected)


def test_f1_agrees_with_a_bootstrap_and_a_permutation_test():
    random = np.random.default_rng(0)
    gold = random.integers(2, size=500)
    first, second = (np.where(random.random(500) < skill, gold, 1 - gold) for skill in (0.75, 0.7))

    def score(truth, said, axis=-1):
        return 2 * (truth * said).sum(axis) / (truth + said).sum(axis)

    resampled = stats.bootstrap((gold, first), score, paired=True, random_state=0)
    found = score_interval(f1(gold, first), SHARE)
    assert found[1:] == pytest.approx(tuple(resampled.confidence_interval), abs=0.005)
    permuted = stats.permutation_test(
        (first, second),
        lambda one, other, axis: score(gold, one) - score(gold, other),
        permutation_type="samples",
        random_state=0,
    )
    assert compare(f1(gold, first), f1(gold, second)).p == pytest.approx(permuted.pvalue, abs=0.02)


def test_only_documents_that_both_scored_are_paired():
    found = compare(measured([1, 1, np.nan, 0]), measured([0, np.nan, 1, 0]), SHARE)
    assert (found.documents, found.difference.value) == (2, 0.5)
    assert compare(measured([1, np.nan]), measured([1, 1])) is None


def test_a_few_equal_differences_prove_nothing():
    assert compare(measured([0.5] * 3), measured([0.25] * 3), SHARE).p == 0.25
    assert compare(measured([0.5] * 3), measured([0.5] * 3), SHARE).p == 1


def test_a_perfect_score_counts_clusters_and_not_rows():
    found = score_interval(measured([1] * 50, clusters=np.repeat(np.arange(10), 5)), SHARE)
    assert found[1:] == pytest.approx(tuple(stats.binomtest(10, 10).proportion_ci()))


def test_holm():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])


@given(st.lists(st.floats(0, 1), min_size=1, max_size=12))
def test_holm_lies_between_no_correction_and_bonferronis(p_values):
    for p, adjusted in zip(p_values, holm(p_values), strict=True):
        assert p <= adjusted <= min(1, p * len(p_values))


def independent(random):
    return measured(random.random(60) < 0.5)


def nearly_perfect(random):
    return measured(random.random(30) < 0.95)


def skewed_partial_credit(random):
    return measured(random.beta(0.2, 1.8, 25))


SIZES = np.random.default_rng(0).integers(1, 12, 40)
CLUSTERS = np.repeat(np.arange(40), SIZES)


def clustered(random):
    return measured(random.random(len(CLUSTERS)) < random.beta(1, 1, 40)[CLUSTERS], None, CLUSTERS)


def clustered_f1(random):
    gold = CLUSTERS % 2
    is_right = random.random(len(gold)) < random.beta(1, 1, 40)[CLUSTERS]
    return f1(gold, np.where(is_right, gold, 1 - gold), CLUSTERS)


def lucky_seeds(random):
    return measured(random.random((3, 200)) < random.normal(0.5, 0.08, (3, 1)))


@pytest.mark.parametrize(
    ("draw", "truth"),
    [
        (independent, 0.5),
        (nearly_perfect, 0.95),
        (skewed_partial_credit, 0.1),
        (clustered, 0.5),
        (clustered_f1, (positives := (CLUSTERS % 2).mean()) / (positives + 0.5)),
        (lucky_seeds, 0.5),
    ],
)
def test_intervals_and_tests_hold_their_error_rate(draw, truth):
    random = np.random.default_rng(0)
    errors = np.zeros(3)
    for _ in range(TRIALS):
        first, second = draw(random), draw(random)
        (_, low, high), test = score_interval(first, SHARE), compare(first, second, SHARE)
        covers_zero = test.difference.low <= 0 <= test.difference.high
        errors += [not low <= truth <= high, not covers_zero, test.p < 0.05]
    assert errors.max() <= MOST_ERRORS


def test_a_real_difference_is_found():
    random = np.random.default_rng(0)
    draws = ([measured(random.random(400) < skill) for skill in (0.6, 0.5)] for _ in range(200))
    # The power of this design is 79%.
    assert sum(compare(*pair, SHARE).p < 0.05 for pair in draws) > 140


def test_a_leader_chosen_from_the_data_needs_all_pairs_in_the_family():
    random = np.random.default_rng(0)
    over_all_pairs = over_the_leaders = 0
    for _ in range(TRIALS):
        scores = sorted(random.normal(size=(5, 40)), key=np.mean, reverse=True)
        p_values = [compare(*pair).p for pair in combinations(map(measured, scores), 2)]
        over_all_pairs += min(holm(p_values)[:4]) < 0.05
        over_the_leaders += min(holm(p_values[:4])) < 0.05
    assert over_all_pairs <= MOST_ERRORS < over_the_leaders
