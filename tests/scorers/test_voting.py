import json
from itertools import combinations, product
from statistics import mean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lm_eval_reasoning.scorers.math import voting_rule
from lm_eval_reasoning.scorers.math.fingerprints import fingerprints
from lm_eval_reasoning.scorers.math.reading import read
from lm_eval_reasoning.scorers.voting import Rule, Vote, pass_at, sample_sizes

samples = st.lists(st.sampled_from(["a", "b", "c", None]), min_size=1, max_size=9)


def test_equivalent_answers_vote_together_and_invalid_ones_do_not():
    answers = ["3", None, "1/2", None, "3", "0.5", None, r"\frac{2}{4}"]
    vote = Vote(answers, voting_rule())
    assert json.loads(json.dumps(vote.votes)) == [["1/2", 3], ["3", 2]]
    assert vote.metrics(r"\frac12") == pytest.approx(
        {
            "acc": 1,
            "pass_rate": 3 / 8,
            "invalid_rate": 3 / 8,
            "maj@1": 3 / 8,
            "maj@2": 2 / 4,
            "maj@4": 1 / 2,
            "maj@8": 1,
            "pass@1": 3 / 8,
            "pass@2": 1 - 10 / 28,
            "pass@4": 1 - 5 / 70,
            "pass@8": 1,
        }
    )


def test_a_tie_goes_to_the_first_group_whatever_the_gold():
    vote = Vote(["b", "a", "a", "b"])
    assert vote.votes == [("b", 2), ("a", 2)]
    assert (vote.accuracy("a"), vote.accuracy("b")) == (0, 1)


def test_no_valid_sample():
    vote = Vote([None, None])
    assert (vote.winner, vote.votes, vote.accuracy("a")) == (None, [], 0)
    assert {name for name, value in vote.metrics("a").items() if value} == {"invalid_rate"}


def test_no_sample_is_an_error_and_not_a_zero():
    with pytest.raises(ValueError, match="no samples"):
        Vote().metrics("a")


def test_an_answer_joins_the_earliest_equivalent_group():
    vote = Vote(["100", "101.5", "100.8", "100.8"], voting_rule(relative_tolerance=0.01))
    assert vote.votes == [("100.8", 3), ("101.5", 1)]


@pytest.mark.parametrize(
    ("gold", "answers", "right"),
    [
        ("100", ["101.5", "100.9", "100.6", "100.8", "100.7"], 1),
        ("100", ["100.9", "101.5", "101.3", "101.4"], 0),
        ("0.5", ["50", r"50\%", r"50\%"], 1),
        ("x=6", ["y=6", "6", "6"], 1),
    ],
)
def test_a_stray_first_sample_does_not_speak_for_its_group(gold, answers, right):
    vote = Vote(answers, voting_rule(relative_tolerance=0.01))
    assert len(vote.votes) == 1
    assert vote.accuracy(gold) == vote.metrics(gold)[f"maj@{len(answers)}"] == right


def test_sample_sizes():
    assert sample_sizes(1) == [1]
    assert sample_sizes(16) == [1, 2, 4, 8, 16]
    assert sample_sizes(100) == [1, 2, 4, 8, 16, 32, 64, 100]


@given(samples)
def test_maj_at_k_is_the_mean_vote_of_disjoint_runs(answers):
    metrics = Vote(answers).metrics("a")
    for k in sample_sizes(len(answers)):
        runs = [answers[start : start + k] for start in range(0, len(answers) - k + 1, k)]
        assert metrics[f"maj@{k}"] == pytest.approx(mean(Vote(r).accuracy("a") for r in runs))
    assert metrics["maj@1"] == metrics["pass@1"] == metrics["pass_rate"]
    assert metrics[f"maj@{len(answers)}"] == metrics["acc"]


@given(samples, st.integers(1, 9))
def test_pass_at_k_is_the_mean_over_all_subsets(answers, k):
    k = min(k, len(answers))
    expected = mean("a" in subset for subset in combinations(answers, k))
    assert pass_at(k, answers.count("a"), len(answers)) == pytest.approx(expected)


@given(samples, st.integers(0, 4))
def test_can_change_is_exact(answers, left):
    vote = Vote(answers)
    endings = product("abcd", repeat=left)
    winners = {Vote([*answers, *ending]).winner for ending in endings}
    assert vote.can_change(left) == (winners != {vote.winner})


@given(st.lists(st.sampled_from(["1", "01", "2", "3", "5", None]), min_size=1, max_size=12))
def test_stopping_early_gives_the_same_winner(answers):
    near = Rule(lambda one, other: abs(int(one) - int(other)) <= 1, position=int)
    vote, drawn = Vote(rule=near), 0
    while needed := vote.samples_needed(len(answers) - drawn):
        vote.extend(answers[drawn : drawn + needed])
        drawn += needed
    assert vote.winner == Vote(answers, near).winner
    assert not vote.lead_can_change(len(answers) - drawn)


@given(
    st.lists(st.sampled_from(["{}", "{}/7", r"{}\%", "x={}", "{}.5e2", "({}, 1)", r"\sqrt{{{}}}"])),
    st.randoms(use_true_random=False),
    st.sampled_from([0, 0.01, 0.3]),
)
def test_keys_give_the_same_groups_as_comparing_all_pairs(shapes, random, tolerance):
    answers = [shape.format(random.choice([0, 1, 7, 49, 100, 101, -1])) for shape in shapes]
    rule = voting_rule(relative_tolerance=tolerance)
    assert (
        Vote(answers, rule).votes
        == Vote(answers, Rule(rule.equivalent, position=rule.position)).votes
    )


@pytest.mark.parametrize("shape", ["{}", r"\sqrt{{{}}}", "x^2+{}", "(1, {})", "10^{{40}}+{}"])
def test_distinct_answers_are_parsed_once_and_not_compared_with_each_other(shape):
    rule, compared = voting_rule(), []

    def counted(reference, answer):
        compared.append(answer)
        return rule.equivalent(reference, answer)

    read.cache_clear()
    fingerprints.cache_clear()
    answers = [shape.format(number) for number in range(2, 102)]
    assert len(Vote(answers * 3, Rule(counted, rule.keys)).votes) == 100
    assert compared == []
    assert read.cache_info().misses == 100
