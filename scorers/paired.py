"""The difference between two systems that were scored on the same rows."""

from collections.abc import Sequence
from typing import NamedTuple

from scipy.special import stdtrit

from lm_eval_reasoning.scorers.estimates import mean_estimate

CONFIDENCE = 0.95


class Interval(NamedTuple):
    """A mean with its confidence interval. One row has none."""

    value: float
    low: float | None
    high: float | None


def mean_interval(values: Sequence[float]) -> Interval:
    """Student's t interval."""
    mean, stderr = mean_estimate(values)
    if stderr is None:
        return Interval(mean, None, None)
    margin = float(stdtrit(len(values) - 1, (1 + CONFIDENCE) / 2)) * stderr
    return Interval(mean, mean - margin, mean + margin)


def paired_difference(first: Sequence[float], second: Sequence[float]) -> Interval:
    """First minus second, row by row, which takes the rows' own difficulty out of the interval."""
    return mean_interval([one - other for one, other in zip(first, second, strict=True)])
