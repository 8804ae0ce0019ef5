"""One column of a leaderboard: each system's score, interval, rank and test against the leader."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from statistics import fmean, stdev

import numpy as np

from lm_eval_reasoning.runs.report.readings import Parts, take_apart
from lm_eval_reasoning.runs.report.results import Metric, Run
from lm_eval_reasoning.runs.report.systems import System
from lm_eval_reasoning.scorers.comparison import (
    Comparison,
    Measured,
    compare,
    holm,
    score_interval,
    with_seeds,
)
from lm_eval_reasoning.scorers.intervals import CONFIDENCE, SHARE, Bounds, Interval, interval

_SHARES = re.compile(r"^auroc|_acc$")
# Other metrics with these words may lie between 0 and 1 without being a share of anything.
_NOT_SHARES = re.compile(
    r"entropy|persuasion|perplexity|bleu|chrf|(^|_)(ppl|bits|loss|prr|mcc|ter|wer|mse|drawn)($|[_@])"
    r"|matthews|pearson|spearman|likelihood_diff|brier|(^|_)diff($|_)"
)
# Their documents come in clusters, whose number only a sample log tells.
_CLUSTERED_FAMILIES = {"romqa", "nli4ct", "dynamicqa"}
_LARGEST_EXPONENT = 700


@dataclass
class Standing:
    score: Interval
    by_seed: list[float]
    # Whether the interval comes from the sample log, and not from a saved standard error.
    from_log: bool
    rank: int | None = None
    # This system minus the leader.
    comparison: Comparison | None = None
    adjusted_p: float | None = None
    # "leader", "worse", "unclear", "untested", or None where there is no ranking.
    verdict: str | None = None

    @property
    def spread(self) -> float | None:
        return stdev(self.by_seed) if len(self.by_seed) > 1 else None


@dataclass
class Column:
    metric: Metric
    higher_is_better: bool | None
    is_share: bool
    standings: dict[System, Standing] = field(default_factory=dict)
    # The number of independent units, where that is not the number of documents.
    clusters: int | None = None

    @property
    def bounds(self) -> Bounds | None:
        return SHARE if self.is_share else None


def column(metric: Metric, systems: Sequence[System]) -> Column:
    runs = {s: own for s in systems if (own := [r for r in s.runs if metric in r.scores])}
    every = [run for own in runs.values() for run in own]
    parts = {run: found for run in every if (found := take_apart(run, metric))}
    if len({found.reading for found in parts.values()}) > 1:
        parts = {}
    directions = {run.higher_is_better(metric.name) for run in every} - {None}
    direction = directions.pop() if len(directions) == 1 else None
    result = Column(metric, direction, _is_share(metric, every, parts))
    exponential = any(found.reading.exponential for found in parts.values())
    measured = _measured({s: own for s, own in runs.items() if parts.keys() >= {*own}}, parts)
    for system, own in runs.items():
        by_seed = [run.scores[metric].value for run in own]
        if system in measured:
            ratio, low, high = score_interval(measured[system], result.bounds)
            if exponential and low is not None and high is not None:
                factor = math.exp(min(high - ratio, _LARGEST_EXPONENT))
                low, high = fmean(by_seed) / factor, fmean(by_seed) * factor
        else:
            _, low, high = _from_stderr(own, metric, result.bounds)
        result.standings[system] = Standing(
            Interval(fmean(by_seed), low, high), by_seed, system in measured
        )
    for one in list(measured.values())[:1]:
        units = len(one.sums.influences)
        result.clusters = units if units < one.scored.sum() else None
    if direction is not None and len(runs) > 1:
        _rank(result, measured, exponential)
    return result


def _is_share(metric: Metric, runs: Sequence[Run], parts: Mapping[Run, Parts]) -> bool:
    terms = (term for found in parts.values() for term in found.terms)
    return (
        bool(_SHARES.search(metric.name) or not _NOT_SHARES.search(metric.name))
        and all(0 <= run.scores[metric].value <= 1 for run in runs)
        and all(0 <= numerator <= denominator for _, numerator, denominator in terms)
    )


def _measured(
    runs: Mapping[System, Sequence[Run]], parts: Mapping[Run, Parts]
) -> dict[System, Measured]:
    """Lines all runs up by document, whatever the order of their logs."""
    documents = {term.document for found in parts.values() for term in found.terms}
    # Where one log names a document's cluster and an older one does not, the first is right.
    owners = {d.key: d.cluster or d.key for d in sorted(documents, key=lambda d: d.cluster or "")}
    places = {key: place for place, key in enumerate(sorted(owners))}
    numbers = {owner: n for n, owner in enumerate(dict.fromkeys(owners[key] for key in places))}
    clusters = np.array([numbers[owners[key]] for key in places], np.intp)
    measured = {}
    for system, own in runs.items():
        terms = np.full((2, len(own), len(places)), np.nan)
        for seed, run in enumerate(own):
            where, tops, bottoms = zip(*parts[run].terms, strict=True)
            terms[:, seed, [places[document.key] for document in where]] = tops, bottoms
        measured[system] = Measured(terms[0], terms[1], clusters)
    return measured


def _from_stderr(runs: Sequence[Run], metric: Metric, bounds: Bounds | None) -> Interval:
    by_seed = [run.scores[metric].value for run in runs]
    errors = [error for run in runs if (error := run.scores[metric].stderr) is not None]
    value, sizes = fmean(by_seed), [task.size for task in runs[0].tasks]
    if len(errors) < len(runs) or None in sizes:
        return Interval(value)
    stderr, count = fmean(errors), float(sum(filter(None, sizes)))
    if not stderr and (bounds is None or runs[0].family in _CLUSTERED_FAMILIES):
        return Interval(value)
    if stderr and bounds:
        # A larger error than so many independent rows can have shows that there are fewer.
        count = min(count, value * (1 - value) / stderr**2 + 1)
    return with_seeds(interval(value, stderr, count, bounds), [by_seed], bounds)


def _rank(result: Column, measured: Mapping[System, Measured], exponential: bool) -> None:
    """The data chose the leader, so any pair could have been shown. The family is all pairs."""
    sign, standings = 1 if result.higher_is_better else -1, result.standings
    merit = {system: round(sign * own.score.value, 12) for system, own in standings.items()}
    leader, *others = order = sorted(standings, key=lambda system: -merit[system])
    for system in order:
        standings[system].rank = 1 + sum(other > merit[system] for other in merit.values())
    tests = {
        (one, other): compare(measured[other], measured[one], result.bounds)
        if one in measured and other in measured
        else None
        for one, other in combinations(order, 2)
    }
    adjusted = dict(zip(tests, holm([t.p if t else 1.0 for t in tests.values()]), strict=True))
    standings[leader].verdict = "leader"
    for system in others:
        standing, test = standings[system], tests[leader, system]
        if test is None:
            standing.verdict = "untested"
            continue
        standing.adjusted_p = adjusted[leader, system]
        is_worse = standing.adjusted_p < 1 - CONFIDENCE and sign * test.difference.value < 0
        standing.verdict = "worse" if is_worse else "unclear"
        if exponential:
            # The test is of the logarithms, whose interval is not one of this difference.
            gap = standing.score.value - standings[leader].score.value
            test = test._replace(difference=Interval(gap))
        standing.comparison = test
