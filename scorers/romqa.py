"""RoMQA's set metrics, and reading a list of answers from a model's text."""

import re
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from lm_eval_reasoning.scorers.qa import harmonic_mean

_BULLET = re.compile(r"^[ \t]*(?:[-*•]|\d{1,3}[.)])[ \t]+", re.MULTILINE)
# After a short word, as in "Jr." or "F.C.", the full stop is part of the label.
_FULL_STOP = re.compile(r"(?<=\w{4})\.$")


class SetScores(NamedTuple):
    f1: float
    recall: float
    precision: float
    acc: float


def read_answers(text: str) -> list[str]:
    """The distinct labels, in order. Commas separate them only where nothing else does."""
    listed = text.strip()
    separator = "[;\n]" if re.search("[;\n]", listed) else ","
    if "\n" in listed:  # on a single line, "1. FC Köln" is a name
        listed = _BULLET.sub("", listed)
    labels = (_FULL_STOP.sub("", label.strip()) for label in re.split(separator, listed))
    return list(dict.fromkeys(filter(None, labels)))


def write_answers(labels: Sequence[str]) -> str:
    """A list in the form that `read_answers` reads."""
    return "; ".join(labels) + (";" if len(labels) == 1 and "," in labels[0] else "")


def set_scores(predicted: Iterable[str], gold: Iterable[str], k: int | None = None) -> SetScores:
    """Exact matches among the first k distinct predictions. Precision divides by those kept."""
    kept, wanted = set(list(dict.fromkeys(predicted))[:k]), set(gold)
    precision = len(kept & wanted) / max(1, len(kept))
    recall = len(kept & wanted) / max(1, len(wanted))
    return SetScores(harmonic_mean(precision, recall), recall, precision, float(kept == wanted))


def cluster_minima(values: Iterable[float], clusters: Iterable[Hashable]) -> list[float]:
    minima: dict[Hashable, float] = {}
    for value, cluster in zip(values, clusters, strict=True):
        minima[cluster] = min(value, minima.get(cluster, value))
    return list(minima.values())
