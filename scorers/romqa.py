"""RoMQA's set metrics, and reading a list of answers from a model's text."""

import math
import re
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from itertools import compress
from statistics import fmean
from typing import NamedTuple
from unicodedata import normalize

from lm_eval_reasoning.scorers.qa import harmonic_mean
from lm_eval_reasoning.scorers.thinking import after_thinking

_BULLET = re.compile(r"^[ \t]*(?:[-*•]|\d{1,3}[.)])[ \t]+", re.MULTILINE)
_HEADING = re.compile(r"^.*:[ \t]*\n", re.MULTILINE)
_BOLD = re.compile(r"\*\*([^*\n]+)\*\*")
# After a short word, as in "Jr." or "F.C.", the full stop is part of the label.
_FULL_STOP = re.compile(r"(?<=\w{4})(?<!Bros|Corp)\.(?=[^\S\n]*$)", re.MULTILINE)
_LAST_AND = re.compile(r"(?<=[,;] )and (?=[^,;\n]+$)")
_DEPTHS = (1, 10, 100, None)


class SetScores(NamedTuple):
    f1: float
    recall: float
    precision: float
    acc: float


class Question(NamedTuple):
    id: str
    cluster: Hashable
    answers: Collection[str]
    # The answers that are among its candidates. None if it has no candidates.
    candidate_answers: Collection[str] | None


def read_answers(text: str) -> list[str]:
    """The distinct labels, in order. Commas separate them only where nothing else does."""
    listed = _BOLD.sub(r"\1", after_thinking(text)).strip()
    bullets = 0
    if "\n" in listed:  # on a single line, "1. FC Köln" is a name
        listed, bullets = _BULLET.subn("", _HEADING.sub("", listed).strip())
    separator = "[;\n]" if bullets or re.search("[;\n]", listed) else ","
    labels = re.split(separator, _LAST_AND.sub("", _FULL_STOP.sub("", listed)))
    return list(dict.fromkeys(filter(None, map(str.strip, labels))))


def write_answers(labels: Sequence[str]) -> str:
    """A list in the form that `read_answers` reads."""
    joined, last = "; ".join(labels), list(labels[-2:])
    # A closing semicolon keeps a lone label's comma, and the last label's full stop.
    return joined if read_answers("; ".join(last)) == last else f"{joined};"


def set_scores(predicted: Iterable[str], gold: Iterable[str], k: int | None = None) -> SetScores:
    """Exact matches among the first k distinct predictions. Precision divides by those kept."""
    kept, wanted = set(list(dict.fromkeys(predicted))[:k]), set(gold)
    precision = len(kept & wanted) / max(1, len(kept))
    recall = len(kept & wanted) / max(1, len(wanted))
    return SetScores(harmonic_mean(precision, recall), recall, precision, float(kept == wanted))


def near_misses(predicted: Iterable[str], gold: Collection[str]) -> list[str]:
    """Wrong labels that differ from an answer only in case, spacing, punctuation or encoding."""

    def letters(label: str) -> str:
        return re.sub(r"\W", "", normalize("NFKC", label).casefold())

    exact = set(gold)
    wrong = [label for label in predicted if label not in exact]
    loose = set(map(letters, exact if wrong else ())) - {""}
    return [label for label in wrong if letters(label) in loose]


def cluster_minima(values: Iterable[float], clusters: Iterable[Hashable]) -> list[float]:
    minima: dict[Hashable, float] = {}
    for value, cluster in zip(values, clusters, strict=True):
        minima[cluster] = min(value, minima.get(cluster, value))
    return list(minima.values())


def answers_among(labels: Iterable[str], is_answer: Iterable[bool]) -> list[str]:
    """A label that several candidates share is an answer if any of them is."""
    return list(dict.fromkeys(compress(labels, is_answer)))


def accepted_candidates(labels: Sequence[str], margins: Sequence[float]) -> list[str]:
    """The labels for which yes beats no, by the largest margin first.

    Equal margins go by label, since the order of a file may give away the answers.
    """
    if any(map(math.isnan, margins)):
        raise ValueError("the model gave a candidate a score that is not a number")
    ranked = sorted((-margin, label) for label, margin in zip(labels, margins, strict=True))
    return list(dict.fromkeys(label for negated, label in ranked if negated < 0))


def candidate_scores(predicted: Iterable[str], gold: Collection[str]) -> dict[str, float]:
    """The scores that enter the official means. With no gold label, that is only `acc`."""
    scores = set_scores(predicted, gold)
    return scores._asdict() if any(gold) else {"acc": scores.acc}


def official_scores(
    questions: Iterable[Question], predictions: Mapping[str, Sequence[str]]
) -> dict[str, float]:
    """The official evaluator's 40 values. One that the questions leave undefined is left out."""
    answerable = [question for question in questions if question.answers]
    predicted = [predictions[question.id] for question in answerable]
    clusters = [question.cluster for question in answerable]
    among = [q.candidate_answers for q in answerable if q.candidate_answers is not None]
    values = _block(predicted, among, clusters, None) if len(among) == len(answerable) else {}
    for k in _DEPTHS:
        block = _block(predicted, [question.answers for question in answerable], clusters, k)
        values |= {f"complete_{name}_@k{k}": value for name, value in block.items()}
    return values


def _block(
    predicted: Sequence[Sequence[str]],
    golds: Sequence[Collection[str]],
    clusters: Sequence[Hashable],
    k: int | None,
) -> dict[str, float]:
    rows = [set_scores(own, gold, k) for own, gold in zip(predicted, golds, strict=True)]
    means, minima = {}, {}
    for name, values in zip(SetScores._fields, zip(*rows, strict=True), strict=False):
        if counted := values if name == "acc" else list(compress(values, map(any, golds))):
            means[name] = fmean(counted)
        minima[f"cluster_min_{name}"] = fmean(cluster_minima(values, clusters))
    return means | minima
