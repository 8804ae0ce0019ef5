from itertools import accumulate, permutations
from statistics import fmean

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from lm_eval_reasoning.scorers.uncertainty import auroc, error_prediction, prr

mixed_answers = st.lists(
    st.tuples(st.integers(0, 3), st.booleans()), min_size=2, max_size=6
).filter(lambda answers: len({right for _, right in answers}) == 2)


def value(measure, answers):
    uncertainties, correct = zip(*answers, strict=True)
    return error_prediction(measure, uncertainties, correct, [0] * len(answers)).value


def mean_accuracy_under_rejection(correct):
    return fmean(right / kept for kept, right in enumerate(accumulate(correct), 1))


@given(mixed_answers)
def test_auroc_is_the_share_of_pairs_in_which_the_wrong_answer_is_more_uncertain(answers):
    wins = [(w > r) + (w == r) / 2 for w, a in answers if not a for r, b in answers if b]
    assert value(auroc, answers) == approx(fmean(wins))


@settings(max_examples=50)
@given(mixed_answers)
def test_prr_averages_over_every_order_of_tied_answers(answers):
    correct = [right for _, right in answers]
    orders = (sorted(order, key=lambda answer: answer[0]) for order in permutations(answers))
    area = fmean(mean_accuracy_under_rejection([right for _, right in order]) for order in orders)
    oracle = mean_accuracy_under_rejection(sorted(correct, reverse=True))
    expected = (area - fmean(correct)) / (oracle - fmean(correct))
    assert value(prr, answers) == approx(expected, abs=1e-9)


def test_both_are_undefined_when_all_answers_are_right_or_all_wrong():
    for measure in (auroc, prr):
        for right in (True, False):
            assert error_prediction(measure, [0.1, 0.7], [right, right], [0, 1]) is None


def test_the_error_is_that_of_the_mann_whitney_statistic_and_copies_do_not_shrink_it():
    uncertainties, correct = list(np.random.default_rng(1).random(200)), [True, False] * 100
    once = error_prediction(auroc, uncertainties, correct, range(200))
    assert once.stderr == approx((201 / (12 * 100 * 100)) ** 0.5, rel=0.1)
    assert error_prediction(auroc, uncertainties * 4, correct * 4, [*range(200)] * 4) == approx(
        once
    )


def test_a_lone_right_answer_gives_no_error():
    assert error_prediction(auroc, [0, 1, 2], [True, False, False], "abc") == (1, None)
