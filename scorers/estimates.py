"""Means with their standard errors."""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple


class Estimate(NamedTuple):
    value: float
    stderr: float | None = None


def mean_estimate(values: Sequence[float], clusters: Sequence[Hashable] | None = None) -> Estimate:
    """The mean. Where values are not independent, name their clusters for a clustered error."""
    mean = math.fsum(values) / len(values)
    residuals: dict[Hashable, float] = defaultdict(float)
    for cluster, value in zip(clusters or range(len(values)), values, strict=True):
        residuals[cluster] += value - mean
    count = len(residuals)
    if count < 2:
        return Estimate(mean)
    spread = math.fsum(residual**2 for residual in residuals.values()) * count / (count - 1)
    return Estimate(mean, math.sqrt(spread) / len(values))


def ratio_estimate(
    pairs: Sequence[Sequence[float]], clusters: Sequence[Hashable] | None = None
) -> Estimate:
    """A sum of numerators over a sum of denominators, such as F1, with the delta method's error."""
    below = math.fsum(denominator for _, denominator in pairs)
    if not below:
        return Estimate(0.0)
    ratio = math.fsum(numerator for numerator, _ in pairs) / below
    influences = [(top - ratio * bottom) * len(pairs) / below for top, bottom in pairs]
    return Estimate(ratio, mean_estimate(influences, clusters).stderr)
