import json
import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy.special import softmax

from lm_eval_reasoning.scorers.persuasion import (
    cluster_vectors,
    coherent_persuasion,
    pair_divergences,
    vectors_from_top_tokens,
)

SIZE = 40


def vectors(logits):
    return [softmax(np.array(steps), axis=1).mean(0) for steps in logits]


def divergences(four_vectors):
    with_context = cluster_vectors(four_vectors[:2], [[0, 1]])
    return pair_divergences(with_context, cluster_vectors(four_vectors[2:], [[0], [1]]))[0]


def four_samples(seed):
    """Each step's distribution, for samples of one to four steps."""
    generator = np.random.default_rng(seed)
    return [softmax(generator.normal(0, 2, (steps, SIZE)), axis=1) for steps in (1, 4, 2, 3)]


def top(step, k):
    return [(f"t{token}", math.log(step[token])) for token in np.argsort(-step)[:k]]


def test_reference_persuasion(shared):
    path = shared / "golden/dynamicqa/coherent_persuasion.json"
    for case in json.loads(path.read_text())["cases"]:
        given = case["input"]
        found = pair_divergences(
            cluster_vectors(vectors(given["logits_context"]), given["clusters_context"]),
            cluster_vectors(vectors(given["logits_q_only"]), given["clusters_q_only"]),
        )
        assert coherent_persuasion(found) == approx(case["as_defined"]["cp"], abs=1e-9)
        if case["name"] != "underflow":
            assert np.ravel(found) == approx(case["as_coded"]["pair_kl"], abs=1e-5)
            assert coherent_persuasion(found) == approx(case["as_coded"]["cp"], abs=1e-5)


def test_a_probability_that_underflowed_in_float32_counts_as_the_least_one():
    with_context = cluster_vectors([np.float32([0.5, 0.5, 0])], [[0]])
    without_context = cluster_vectors([np.float32([1, 0, 0])], [[0]])
    expected = math.log(0.5) + 0.5 * 149 * math.log(2)
    assert pair_divergences(with_context, without_context) == [[approx(expected)]]


@given(st.integers(0, 1000))
def test_only_equal_clusters_have_no_divergence(seed):
    rows = cluster_vectors([steps.mean(0) for steps in four_samples(seed)], [[0], [1], [2, 3]])
    found = np.array(pair_divergences(rows, rows))
    assert (found >= 0).all()
    assert ((found < 1e-12) == np.eye(3, dtype=bool)).all()


@given(st.integers(0, 1000), st.integers(1, SIZE))
def test_top_tokens_give_what_whole_vectors_with_an_even_spread_would(seed, k):
    def spread(step):
        kept = np.where(step >= np.sort(step)[-k], step, 0)
        return kept + (1 - kept.sum()) / SIZE

    samples = four_samples(seed)
    whole = [np.mean([spread(step) for step in steps], 0) for steps in samples]
    compact = vectors_from_top_tokens([[top(s, k) for s in steps] for steps in samples], SIZE)
    assert divergences(compact) == approx(divergences(whole), abs=1e-3)


def test_a_step_reported_as_certain_leaves_other_tokens_a_little_mass():
    yes, no = [[("yes", 0.0)]], [[("no", 0.0)]]
    found = divergences(vectors_from_top_tokens([yes, yes, no, yes], 1000))
    assert found == approx([math.log(1000 * 2**23), 0], abs=1e-4)
