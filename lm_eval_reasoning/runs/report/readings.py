"""Take a reported score apart into a numerator and a denominator for each document.

Each reading is a guess at how a metric is computed. It is used only if it gives the score that the
results file holds, so no test is ever of some other quantity.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from lm_eval_reasoning.contracts.record import split_round
from lm_eval_reasoning.runs.report.results import Metric, Run, is_number
from lm_eval_reasoning.runs.report.samples import Document, Row


class Term(NamedTuple):
    document: Document
    numerator: float
    denominator: float = 1.0


Terms = Callable[[Sequence[Row], str], Iterator[Term]]


class Reading(NamedTuple):
    terms: Terms
    # The score is the exponential of the ratio, as a perplexity is.
    exponential: bool = False


def _means(rows: Sequence[Row], metric: str) -> Iterator[Term]:
    return (Term(r.document, r.values[metric]) for r in rows if is_number(r.values.get(metric)))


def _ratios(rows: Sequence[Row], metric: str) -> Iterator[Term]:
    return (Term(row.document, *row.ratios[metric]) for row in rows if metric in row.ratios)


def _cluster_minima(rows: Sequence[Row], metric: str) -> Iterator[Term]:
    """A whole cluster's minimum stands at its first document."""
    clusters: dict[str | None, list[Term]] = defaultdict(list)
    for row in rows:
        if row.values:
            # A question with no answer among its candidates has no F1, and counts as 0.
            value = row.values.get(metric.removeprefix("cluster_min_"), 0.0)
            clusters[row.document.cluster].append(Term(row.document, value))
    for terms in clusters.values():
        first = min(term.document for term in terms)
        if len(terms) == first.cluster_size:
            yield Term(first, min(term.numerator for term in terms))


def _agreements(rows: Sequence[Row], metric: str) -> Iterator[Term]:
    """Whether an item has the answer of the control item, which gives its cluster its name."""
    answers = {row.document.name: row.answer for row in rows if row.values}
    is_final = split_round(metric)[1] is None
    for row in rows if is_final else ():
        if (
            metric.removeprefix("paired_") in row.values
            and (control := row.document.cluster) in answers
        ):
            yield Term(row.document, float(row.answer == answers[str(control)]))


def _from_values(term: Callable[[Any], tuple[float, float]]) -> Terms:
    return lambda rows, metric: (Term(row.document, *term(row.values[metric])) for row in rows)


def _losses_per_byte(rows: Sequence[Row], metric: str) -> Iterator[Term]:
    scored = (row for row in rows if row.values)
    return (Term(r.document, -r.values["loglikelihood"], r.values["bytes"]) for r in scored)


_MEAN, _RATIO = Reading(_means), Reading(_ratios)
_OURS = {
    "cluster_min_": Reading(_cluster_minima),
    "paired_": Reading(_agreements),
    "ppl": Reading(_losses_per_byte, exponential=True),
}
# By the name of the harness's aggregation, which is also that of the metrics that default to it.
_WEIGHTED = Reading(_from_values(lambda pair: (-pair[0], pair[1])), exponential=True)
_HARNESS = {
    "mean": _MEAN,
    "nanmean": _MEAN,
    "perplexity": Reading(_from_values(lambda score: (-score, 1)), exponential=True),
    "weighted_perplexity": _WEIGHTED,
    "word_perplexity": _WEIGHTED,
    "byte_perplexity": _WEIGHTED,
    "bits_per_byte": Reading(_from_values(lambda pair: (-pair[0] / math.log(2), pair[1]))),
    "f1": Reading(_from_values(lambda pair: (2 * pair[0] * pair[1], pair[0] + pair[1]))),
}


class Parts(NamedTuple):
    reading: Reading
    terms: list[Term]


def take_apart(run: Run, metric: Metric) -> Parts | None:
    """None without logs, and for a metric such as BLEU or AUROC that is no ratio of sums."""
    having = [task for task in run.tasks if metric in task.scores]
    if not all(metric.filter in task.rows for task in having):
        return None
    for reading in _candidates(run, metric.name):
        try:
            by_task = [list(reading.terms(t.rows[metric.filter], metric.name)) for t in having]
            # A group counts each document once, or each task.
            for pool in (_by_document, _by_task):
                terms = pool(by_task)
                if _gives(terms, reading, run.scores[metric].value):
                    return Parts(reading, terms)
        except LookupError, TypeError, ArithmeticError:
            continue  # the rows do not hold what this reading needs
    return None


def _candidates(run: Run, metric: str) -> list[Reading]:
    if run.family:
        special = [reading for start, reading in _OURS.items() if metric.startswith(start)]
        return [_RATIO, _MEAN, *special]
    aggregation = run.definition(metric).get("aggregation")
    if aggregation is None:
        return [_MEAN, _HARNESS.get(split_round(metric)[0], _MEAN)]
    # A function is saved as its source. It may be a mean, but then a median may equal one too.
    is_function = not str(aggregation).isidentifier()
    return [_HARNESS[aggregation]] if str(aggregation) in _HARNESS else [_MEAN] * is_function


def _by_document(by_task: list[list[Term]]) -> list[Term]:
    return [term for terms in by_task for term in terms]


def _by_task(by_task: list[list[Term]]) -> list[Term]:
    totals = [math.fsum(term.denominator for term in terms) for terms in by_task]
    return [
        Term(document, numerator / total, denominator / total)
        for terms, total in zip(by_task, totals, strict=True)
        for document, numerator, denominator in terms
    ]


def _gives(terms: list[Term], reading: Reading, score: float) -> bool:
    ratio = math.fsum(t.numerator for t in terms) / math.fsum(t.denominator for t in terms)
    value = math.exp(ratio) if reading.exponential else ratio
    return math.isclose(value, score, rel_tol=1e-7, abs_tol=1e-12)
