"""95% confidence intervals, from an estimate and its standard error."""

from typing import NamedTuple

from scipy.special import betaincinv, stdtrit

CONFIDENCE = 0.95
_TAIL = (1 - CONFIDENCE) / 2

Bounds = tuple[float, float]
SHARE: Bounds = (0.0, 1.0)


class Interval(NamedTuple):
    """A value with its confidence interval, if it has one."""

    value: float
    low: float | None = None
    high: float | None = None


def interval(
    value: float, stderr: float | None, count: float, bounds: Bounds | None = None
) -> Interval:
    """From `count` independent units. Student's t, unless the values lie within known `bounds`."""
    if stderr is None or count <= 1:
        return Interval(value)
    if bounds is None:
        margin = t_margin(stderr, count - 1)
        return Interval(value, value - margin, value + margin)
    floor, span = bounds[0], bounds[1] - bounds[0]
    share = min(max((value - floor) / span, 0.0), 1.0)
    squares = (stderr / span) ** 2 * count * (count - 1)
    low = floor + span * _lower_limit(share, squares, count)
    high = floor + span * (1 - _lower_limit(1 - share, squares, count))
    return Interval(value, min(low, value), max(high, value))


def t_margin(stderr: float, freedom: float) -> float:
    return float(stdtrit(freedom, 1 - _TAIL)) * stderr


def difference_bounds(bounds: Bounds | None) -> Bounds | None:
    return bounds and (bounds[0] - bounds[1], bounds[1] - bounds[0])


def _lower_limit(share: float, squares: float, count: float) -> float:
    """Clopper and Pearson's limit, carried over to any values from 0 to 1.

    Add one unit that scored 0, and average all units with flat Dirichlet weights. The limit is a
    quantile of that average. We take it from the beta distribution of the same mean and variance,
    which is exact where every value is 0 or 1. `squares` is the sum of squared deviations.
    """
    if share < 1e-12:
        return 0.0
    mean = share * count / (count + 1)
    variance = (squares + share * mean) / ((count + 1) * (count + 2))
    size = max(mean * (1 - mean) / variance - 1, 1.0)
    return float(betaincinv(mean * size, (1 - mean) * size, _TAIL))
