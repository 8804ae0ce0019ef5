"""Coherent Persuasion (Marjanović, Yu et al., 2024): how far a context moves a model's output.

A sample's vector is its next-token distribution, averaged over its steps.
"""

from collections.abc import Sequence
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.floating]
# The likeliest tokens of one step, each with its log-probability.
TopTokens = Sequence[tuple[str, float]]

# Reported probabilities are rounded to float32, so less missing mass than this cannot be seen.
_LEAST_MISSING_MASS = float(np.finfo(np.float32).eps)


def cluster_vectors(vectors: Sequence[Vector], clusters: Sequence[Sequence[int]]) -> Vector:
    """The mean vector of each cluster's members, as a row."""
    means = np.stack([np.mean([vectors[i] for i in group], 0, np.float64) for group in clusters])
    # A softmax is never 0. Where it underflowed, the least value of its type is the best bound.
    return np.maximum(means, float(np.finfo(vectors[0].dtype).smallest_subnormal))


def pair_divergences(with_context: Vector, without_context: Vector) -> list[list[float]]:
    """KL(P ‖ Q) for each cluster vector P with context (the rows) and each Q without."""
    own = (with_context * np.log(with_context)).sum(1, keepdims=True)
    divergences: Vector = own - with_context @ np.log(without_context).T
    return [[max(0.0, value) for value in row] for row in divergences.tolist()]


def coherent_persuasion(divergences: Sequence[Sequence[float]]) -> float:
    return fmean(value for row in divergences for value in row)


def vectors_from_top_tokens(
    samples: Sequence[Sequence[TopTokens]], vocabulary_size: int
) -> list[Vector]:
    """Each sample's vector, with the mass that a step leaves out spread over the vocabulary.

    Tokens that no sample names are equally likely, so one last entry stands for them all and
    gives the same divergences. Only vectors of one call can be compared.
    """
    named = dict.fromkeys(token for steps in samples for step in steps for token, _ in step)
    places = {token: place for place, token in enumerate(named)}
    even = np.append(np.ones(len(places)), max(0, vocabulary_size - len(places)))
    vectors: list[Vector] = []
    for steps in samples:
        total, missing = np.zeros(len(even)), 0.0
        for step in steps:
            probabilities = np.exp([logprob for _, logprob in step])
            np.add.at(total, [places[token] for token, _ in step], probabilities)
            missing += max(1 - probabilities.sum(), _LEAST_MISSING_MASS)
        total += missing * even / even.sum()
        vectors.append(total / total.sum())
    return vectors
