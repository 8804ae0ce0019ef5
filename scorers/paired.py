"""A mean over independent rows, and the difference between two systems on the same rows."""

from collections.abc import Sequence

from lm_eval_reasoning.scorers.estimates import mean_estimate
from lm_eval_reasoning.scorers.intervals import Bounds, Interval, difference_bounds, interval


def mean_interval(values: Sequence[float], bounds: Bounds | None = None) -> Interval:
    """Student's t interval, or one that stays within the `bounds` of a row's value."""
    return interval(*mean_estimate(values), len(values), bounds)


def paired_difference(
    first: Sequence[float], second: Sequence[float], bounds: Bounds | None = None
) -> Interval:
    """First minus second, row by row, which takes the rows' own difficulty out of the interval."""
    differences = [one - other for one, other in zip(first, second, strict=True)]
    return mean_interval(differences, difference_bounds(bounds))
