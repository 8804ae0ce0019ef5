"""Token overlap of short answers, and recall of retrieved facts."""

import re
import string
from collections import Counter
from collections.abc import Iterable

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLE = re.compile(r"\b(?:a|an|the)\b")


def normalize(text: str) -> str:
    """SQuAD's normal form."""
    return " ".join(_ARTICLE.sub(" ", text.lower().translate(_NO_PUNCTUATION)).split())


def harmonic_mean(precision: float, recall: float) -> float:
    return 2 * precision * recall / (precision + recall) if precision + recall else 0.0


def answer_metrics(prediction: str, answer: str) -> dict[str, float]:
    """SQuAD's scores, and those of BehnamGhader et al., who count a shared token only once."""
    predicted, expected = normalize(prediction).split(), normalize(answer).split()
    shared = Counter(predicted) & Counter(expected)
    exact = float(predicted == expected)
    if predicted and expected:
        f1 = harmonic_mean(shared.total() / len(predicted), shared.total() / len(expected))
        precision, recall = len(shared) / len(predicted), len(shared) / len(expected)
    else:
        f1, precision, recall = 0.0, exact, exact
    return {
        "f1": f1,
        "exact_match": exact,
        "paper_f1": harmonic_mean(precision, recall),
        "paper_precision": precision,
        "paper_recall": recall,
    }


def retrieval_recall(retrieved: Iterable[str], gold: Iterable[str]) -> float:
    """The share of distinct gold facts that were retrieved. There must be at least one."""
    wanted = {fact.strip().lower() for fact in gold}
    return len(wanted & {fact.strip().lower() for fact in retrieved}) / len(wanted)
