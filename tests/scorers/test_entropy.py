import json
import math
from statistics import fmean

from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from lm_eval_reasoning.scorers.entropy import discrete_entropy, farquhar_entropy, kuhn_entropy

samples = st.lists(st.tuples(st.integers(0, 4), st.floats(-2000, 0)), min_size=1, max_size=12)


def test_reference_entropies(shared):
    path = shared / "golden/dynamicqa/semantic_entropy.json"
    for case in json.loads(path.read_text())["cases"]:
        clusters = case["input"]["cluster_ids"]
        logprobs = [fmean(tokens) for tokens in case["input"]["token_logprobs"]]
        found = {
            "farquhar": farquhar_entropy(clusters, logprobs),
            "discrete": discrete_entropy(clusters),
            "kuhn": kuhn_entropy(clusters, logprobs),
        }
        assert found == approx(case["as_defined"], abs=1e-9), case["name"]
        assert found["kuhn"] + 5 == approx(case["as_coded"]["semantic_entropy"], abs=1e-4)


@given(samples)
def test_entropy_lies_between_zero_and_the_log_of_the_cluster_count(pairs):
    clusters, logprobs = zip(*pairs, strict=True)
    for value in (farquhar_entropy(clusters, logprobs), discrete_entropy(clusters)):
        assert 0 <= value <= math.log(len(set(clusters))) * (1 + 1e-12)
        assert math.copysign(1, value) == 1


@given(samples, st.randoms())
def test_another_order_gives_exactly_the_same_value(pairs, random):
    before = list(zip(*pairs, strict=True))
    after = list(zip(*random.sample(pairs, len(pairs)), strict=True))
    assert farquhar_entropy(*before) == farquhar_entropy(*after)
    assert kuhn_entropy(*before) == kuhn_entropy(*after)
    assert discrete_entropy(before[0]) == discrete_entropy(after[0])


@given(samples)
def test_equally_likely_samples_give_the_discrete_form(pairs):
    clusters = [number for number, _ in pairs]
    weighted = farquhar_entropy(clusters, [pairs[0][1]] * len(pairs))
    assert weighted == approx(discrete_entropy(clusters), abs=1e-9)
