"""`tfidf`: the baseline of NLI4CT's organisers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from lm_eval.api.instance import Instance
from sklearn.feature_extraction.text import TfidfVectorizer
from tqdm import tqdm

from lm_eval_reasoning.contracts.evidence import Evidence
from lm_eval_reasoning.contracts.request import Request
from lm_eval_reasoning.engines.reader import Reader
from lm_eval_reasoning.engines.text import TextEngine
from lm_eval_reasoning.engines.types import Score
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.models.backends import NoLanguageModel, refuse_unknown
from lm_eval_reasoning.scorers.nli4ct import CONTRADICTION, ENTAILMENT, LABELS

THRESHOLD = 0.9


class _NoPrompt(NoLanguageModel):
    def chat_template(self, chat_template: bool | str = False) -> Any:
        raise UserError("tfidf reads no prompt. Remove --apply_chat_template.")

    tokenizer_name = property(chat_template)


class Tfidf(Reader):
    """A statement that is far from the reports' lines, on average, is a contradiction."""

    def __init__(self, threshold: float = THRESHOLD, device: Any = None, **others: Any) -> None:
        refuse_unknown("tfidf", others)
        if not (isinstance(threshold, int | float) and 0 <= threshold <= 1):
            raise UserError(f"threshold={threshold} must be a distance from 0 to 1.")
        super().__init__(TextEngine(_NoPrompt()))
        self._threshold = threshold

    def generate_until(self, requests: Sequence[Instance], disable_tqdm: bool = False) -> list[str]:
        return self._labels(requests)

    def loglikelihood(
        self, requests: Sequence[Instance], disable_tqdm: bool = False
    ) -> list[Score]:
        """1 for the label that the rule gives, and 0 for the other."""
        labels = self._labels(requests)
        chosen = [request.option == label for request, label in zip(requests, labels, strict=True)]
        return [Score(float(is_chosen), is_chosen) for is_chosen in chosen]

    def _labels(self, requests: Sequence[Instance]) -> list[str]:
        asked = list(map(_evidence, requests))
        distances = _mean_distances(list(dict.fromkeys(asked)))
        for request, evidence in zip(requests, asked, strict=True):
            request.trace.update(
                prompt=evidence.query,
                passages=list(evidence.candidates),
                distance=distances[evidence],
            )
        return [CONTRADICTION if distances[e] > self._threshold else ENTAILMENT for e in asked]

    def get_model_info(self) -> dict[str, Any]:
        return {"threshold": self._threshold}


def _evidence(request: Instance) -> Evidence:
    evidence = request.evidence if isinstance(request, Request) else None
    if evidence is None or evidence.options != LABELS:
        raise UserError(
            f"tfidf is NLI4CT's baseline, and cannot do {request.task_name}. "
            "Run it on nli4ct_dev or nli4ct_test."
        )
    return evidence


def _mean_distances(pools: Sequence[Evidence]) -> dict[Evidence, float]:
    """Each report has a vocabulary of its own, fitted once for all statements about it."""
    about: dict[tuple[str, ...], list[Evidence]] = {}
    for pool in pools:
        for part in pool.parts:
            about.setdefault(pool.lines(part.places), []).append(pool)
    totals = dict.fromkeys(pools, 0.0)
    for lines, askers in tqdm(about.items(), desc="Comparing"):
        distances = 1 - _similarities(lines, [pool.query for pool in askers])
        for pool, total in zip(askers, distances.sum(axis=1), strict=True):
            totals[pool] += float(total)
    return {pool: total / len(pool.candidates) for pool, total in totals.items()}


def _similarities(lines: Sequence[str], statements: Sequence[str]) -> Any:
    vectorizer = TfidfVectorizer()
    if not any(map(vectorizer.build_analyzer(), lines)):
        return np.zeros((len(statements), len(lines)))
    vectors = vectorizer.fit_transform(lines)
    return (vectorizer.transform(statements) @ vectors.T).toarray()
