"""How well a measure of uncertainty predicts a wrong answer."""

from collections.abc import Callable, Hashable, Sequence

import numpy as np
from numpy.typing import NDArray

from lm_eval_reasoning.scorers.estimates import Estimate

_RESAMPLES = 1000

# How many answers there are at each level of uncertainty, from the lowest up.
Counts = NDArray[np.float64]
Measure = Callable[[Counts, Counts], float]


def auroc(right: Counts, wrong: Counts) -> float:
    """The chance that a wrong answer is more uncertain than a right one. Ties count half."""
    return float(wrong @ (right.cumsum() - right / 2) / (right.sum() * wrong.sum()))


def prr(right: Counts, wrong: Counts) -> float:
    """The prediction rejection ratio: 1 for an oracle, 0 for chance.

    The most uncertain answers are rejected one by one, and the accuracy of the rest is averaged.
    Tied answers are rejected in every order alike.
    """
    sizes = right + wrong
    kept = np.arange(1, sizes.sum() + 1)
    right_kept = np.interp(kept, np.append(0, sizes.cumsum()), np.append(0, right.cumsum()))
    chance = right.sum() / len(kept)
    oracle = np.mean(np.minimum(kept, right.sum()) / kept)
    return float((np.mean(right_kept / kept) - chance) / (oracle - chance))


def error_prediction(
    measure: Measure,
    uncertainties: Sequence[float],
    correct: Sequence[bool],
    clusters: Sequence[Hashable],
) -> Estimate | None:
    """The measure, with its error from resampling clusters. None if all are right or all wrong."""
    _, levels = np.unique(uncertainties, return_inverse=True)
    is_right = np.asarray(correct, bool)

    def weighted(weights: NDArray[np.int64]) -> float | None:
        right, wrong = (np.bincount(levels, weights * kind) for kind in (is_right, ~is_right))
        return measure(right, wrong) if right.any() and wrong.any() else None

    if (value := weighted(np.ones(len(levels), np.int64))) is None:
        return None
    numbers = {name: number for number, name in enumerate(dict.fromkeys(clusters))}
    owners, count = np.array([numbers[name] for name in clusters]), len(numbers)
    # With a lone right or wrong answer, resampling cannot show how much such answers vary.
    if min(len(set(owners[kind])) for kind in (is_right, ~is_right)) < 2:
        return Estimate(value)
    generator = np.random.default_rng(0)
    resampled = [
        weighted(np.bincount(generator.integers(count, size=count), minlength=count)[owners])
        for _ in range(_RESAMPLES)
    ]
    return Estimate(value, float(np.std([v for v in resampled if v is not None], ddof=1)))
