"""Intervals and paired tests for a metric that is a ratio of two sums over documents.

A mean is the case where every denominator is 1. F1 and a loss per byte are others. Documents may
be clustered, and a system may have been run with several seeds.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtr, stdtr

from lm_eval_reasoning.scorers.intervals import (
    Bounds,
    Interval,
    difference_bounds,
    interval,
    t_margin,
)

Floats = NDArray[np.float64]


class _Sums(NamedTuple):
    """A system's score taken apart by cluster."""

    by_seed: Floats
    # How far each cluster moves the score. The sum of their squares is its variance.
    influences: Floats
    # Each cluster's part of the numerator and of the denominator, averaged over seeds.
    numerators: Floats
    denominators: Floats


@dataclass(frozen=True)
class Measured:
    """One system: a row for each seed and a column for each document, NaN where it has no score."""

    numerators: Floats
    denominators: Floats
    # The number of each document's cluster, from 0. Independent documents each have their own.
    clusters: NDArray[np.intp]

    @cached_property
    def scored(self) -> NDArray[np.bool_]:
        return np.asarray(~np.isnan(self.numerators).all(axis=0))

    @property
    def is_defined(self) -> bool:
        return bool((np.nansum(self.denominators, axis=1) > 0).all())

    @cached_property
    def sums(self) -> _Sums:
        _, owners = np.unique(self.clusters[self.scored], return_inverse=True)
        tops, bottoms = (
            np.array([np.bincount(owners, row) for row in np.nan_to_num(terms[:, self.scored])])
            for terms in (self.numerators, self.denominators)
        )
        totals = bottoms.sum(axis=1, keepdims=True)
        ratios = tops.sum(axis=1, keepdims=True) / totals
        influences = ((tops - ratios * bottoms) / totals).mean(axis=0)
        return _Sums(ratios[:, 0], influences, tops.mean(axis=0), bottoms.mean(axis=0))

    def only(self, documents: NDArray[np.bool_]) -> Self:
        if (documents == self.scored).all():
            return self
        return replace(
            self,
            numerators=np.where(documents, self.numerators, np.nan),
            denominators=np.where(documents, self.denominators, np.nan),
        )


class Comparison(NamedTuple):
    """First minus second, on the documents that both scored."""

    difference: Interval
    p: float
    test: str
    documents: int


def score_interval(system: Measured, bounds: Bounds | None = None) -> Interval:
    sums = system.sums
    over_documents = _interval(float(sums.by_seed.mean()), sums.influences, [sums], bounds)
    return with_seeds(over_documents, [sums.by_seed.tolist()], bounds)


def compare(first: Measured, second: Measured, bounds: Bounds | None = None) -> Comparison | None:
    """A two-sided paired test. None if the two share fewer than two clusters."""
    common = first.scored & second.scored
    first, second = first.only(common), second.only(common)
    if not (first.is_defined and second.is_defined) or len(first.sums.influences) < 2:
        return None
    one, other = first.sums, second.sums
    gap, influences = float(one.by_seed.mean() - other.by_seed.mean()), one.influences
    influences = influences - other.influences
    seeds, bounds = [one.by_seed.tolist(), other.by_seed.tolist()], difference_bounds(bounds)
    difference = with_seeds(_interval(gap, influences, [one, other], bounds), seeds, bounds)
    documents = int(common.sum())
    if _is_right_or_wrong(one) and _is_right_or_wrong(other):
        return Comparison(difference, _mcnemar(one, other), "McNemar", documents)
    return Comparison(difference, _t_test(gap, influences, one, other), "t", documents)


def with_seeds(
    found: Interval, seeds: Sequence[Sequence[float]], bounds: Bounds | None
) -> Interval:
    """Widen an interval over documents by the margin of each system's mean over its seeds."""
    value, low, high = found
    extra = [t_margin(math.sqrt(variance), freedom) for variance, freedom in _seed_parts(seeds)]
    if low is None or high is None or not extra:
        return found
    floor, ceiling = bounds or (-math.inf, math.inf)
    low, high = value - math.hypot(value - low, *extra), value + math.hypot(high - value, *extra)
    return Interval(value, max(low, floor), min(high, ceiling))


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted p-values, in the order given. They bound the chance of any false finding."""
    order = np.argsort(p_values)
    scaled = np.asarray(p_values)[order] * np.arange(len(order), 0, -1)
    adjusted = np.empty(len(order))
    adjusted[order] = np.minimum(np.maximum.accumulate(scaled), 1)
    return [float(p) for p in adjusted]


def _interval(
    value: float, influences: Floats, systems: Sequence[_Sums], bounds: Bounds | None
) -> Interval:
    if len(influences) < 2:
        return Interval(value)
    stderr = math.sqrt(_variance(influences))
    if bounds is None:
        # Equal values of an unbounded metric say nothing of its spread.
        varies = stderr > 1e-12 * abs(value)
        return interval(value, stderr if varies else None, len(influences))
    # Clusters of unequal weight count for fewer: Kish's effective number.
    weights = np.sum([sums.denominators for sums in systems], axis=0)
    return interval(value, stderr, float(weights.sum() ** 2 / (weights @ weights)), bounds)


def _variance(influences: Floats) -> float:
    return float(influences @ influences) * len(influences) / (len(influences) - 1)


def _seed_parts(seeds: Sequence[Sequence[float]]) -> list[tuple[float, int]]:
    """The variance of each mean over seeds that differ, with its degrees of freedom."""
    return [
        (float(np.var(own, ddof=1)) / len(own), len(own) - 1) for own in seeds if len(set(own)) > 1
    ]


def _is_right_or_wrong(sums: _Sums) -> bool:
    is_binary = (sums.numerators == 0) | (sums.numerators == 1)
    return bool((is_binary & (sums.denominators == 1)).all())


def _mcnemar(one: _Sums, other: _Sums) -> float:
    wins = int((one.numerators > other.numerators).sum())
    losses = int((one.numerators < other.numerators).sum())
    return min(1.0, 2 * float(bdtr(min(wins, losses), wins + losses, 0.5)))


def _t_test(gap: float, influences: Floats, one: _Sums, other: _Sums) -> float:
    parts = [(_variance(influences), len(influences) - 1)]
    parts += _seed_parts([one.by_seed.tolist(), other.by_seed.tolist()])
    variance = sum(part for part, _ in parts)
    if abs(gap) < 1e-12:
        return 1.0
    # Where few clusters differ, t overstates the evidence. No exact test could give less than the
    # chance that all of them fall the same way.
    differing = (one.numerators != other.numerators) | (one.denominators != other.denominators)
    least = min(1.0, 2.0 ** (1 - int(differing.sum())))
    if not variance:
        return least
    satterthwaite = 1 / sum((part / variance) ** 2 / freedom for part, freedom in parts)
    return max(least, 2 * float(stdtr(satterthwaite, -abs(gap) / math.sqrt(variance))))
