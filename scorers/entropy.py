"""Semantic entropy of one set of samples, in nats.

`clusters` holds each sample's cluster, and `logprobs` its mean token log-probability.
"""

import math
from collections.abc import Sequence

from lm_eval_reasoning.scorers.clustering import members


def farquhar_entropy(clusters: Sequence[int], logprobs: Sequence[float]) -> float:
    """Farquhar et al. (2024): clusters weigh as much as their samples are likely."""
    likelihoods = _cluster_logprobs(clusters, logprobs)
    return _entropy([math.exp(value - max(likelihoods)) for value in likelihoods])


def discrete_entropy(clusters: Sequence[int]) -> float:
    """Farquhar et al.'s form for text alone: clusters weigh as much as they have samples."""
    return _entropy([len(group) for group in members(clusters)])


def kuhn_entropy(clusters: Sequence[int], logprobs: Sequence[float]) -> float:
    """Kuhn et al. (2023). It is not normalised, so repeated samples can make it negative."""
    likelihoods = _cluster_logprobs(clusters, logprobs)
    return -math.fsum(likelihoods) / len(likelihoods)


def _cluster_logprobs(clusters: Sequence[int], logprobs: Sequence[float]) -> list[float]:
    groups = [[logprobs[place] for place in group] for group in members(clusters)]
    return [max(g) + math.log(math.fsum(math.exp(value - max(g)) for value in g)) for g in groups]


def _entropy(weights: Sequence[float]) -> float:
    # Exact sums, so that the same weights in another order tie when answers are ranked.
    total = math.fsum(weights)
    return abs(math.fsum(w / total * math.log(w / total) for w in weights if w / total))
