"""Sentence evidence: BM25 finds documents, and a dense retriever ranks their sentences."""

import json
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize

from lm_eval_reasoning.errors import MissingExtraError, UserError
from lm_eval_reasoning.preparation.romqa.database import Database
from lm_eval_reasoning.preparation.romqa.okapi import Okapi
from lm_eval_reasoning.retrieval.dense import DenseRetriever, embed
from lm_eval_reasoning.retrieval.encoders import EncoderPair
from lm_eval_reasoning.retrieval.loading import load_retriever

_DOCUMENTS, _SENTENCES = 5, 20
# A cluster's questions share candidates, so recent work is kept.
_REMEMBERED_SEARCHES, _REMEMBERED_VECTORS = 20_000, 200_000
_SCORE_DIGITS = 4

Splitter = Callable[[str], list[str]]


def load_dense(retriever: str, passage_encoder: str | None, device: str) -> EncoderPair:
    loaded = load_retriever(retriever, passage_encoder, device)
    if not isinstance(loaded, DenseRetriever):
        raise UserError("--retriever must be a dense model. BM25 already picks the documents.")
    return loaded.encoders


def load_splitter(model: str) -> Splitter:
    try:
        import spacy
    except ImportError:
        raise MissingExtraError("--spacy_model", "spacy") from None
    try:
        pipeline = spacy.load(model)
        pipeline.select_pipes(enable=[])
        pipeline.enable_pipe("senter")
    except OSError, ValueError:
        raise UserError(
            f"spaCy has no model '{model}' with a senter. Run `python -m spacy download "
            "en_core_web_sm` and name that, or leave out --spacy_model."
        ) from None
    return lambda text: [sentence.text for sentence in pipeline(text).sents]


class SentenceSearch:
    def __init__(self, graph: Database, encoders: EncoderPair, splitter: Splitter | None) -> None:
        self._graph, self._encoders, self._splitter = graph, encoders, splitter
        self._okapi = Okapi(graph)
        self._pool = lru_cache(_REMEMBERED_SEARCHES)(self._find_pool)
        self._vectors: dict[str, Tensor] = {}

    def _find_pool(self, subject: str) -> list[str]:
        docs = (doc for doc, _ in self._okapi.best(subject, _DOCUMENTS))
        sentences = (sentence.strip() for doc in docs for sentence in self._sentences(doc))
        return list(dict.fromkeys(filter(None, sentences)))

    def _sentences(self, doc: int) -> list[str]:
        query = "SELECT text, sentences FROM docs WHERE id = ?"
        text, boundaries = self._graph.execute(query, (doc,)).fetchone()
        if self._splitter:
            return self._splitter(text)
        return [text[start:end] for start, end in json.loads(boundaries)]

    def _embed(self, sentences: Iterable[str]) -> None:
        if len(self._vectors) > _REMEMBERED_VECTORS:
            self._vectors.clear()
        if new := [text for text in dict.fromkeys(sentences) if text not in self._vectors]:
            vectors = normalize(embed(self._encoders.passage, new))
            self._vectors.update(zip(new, vectors, strict=True))

    def find(self, asks: Sequence[tuple[str, str]]) -> list[dict[str, list[Any]]]:
        """The fields `dpr` and `dpr_score` for each: the best sentences, with their cosines.

        An ask is a candidate's name and its question, or in the open setting the question twice.
        The original formats the whole candidate into its query, and with it `is_answer`.
        """
        if not asks:
            return []
        pools = [self._pool(subject) for subject, _ in asks]
        self._embed(text for pool in pools for text in pool)
        texts = [f"{subject}. {question}" for subject, question in asks]
        found: list[dict[str, list[Any]]] = []
        for pool, query in zip(pools, normalize(embed(self._encoders.query, texts)), strict=True):
            cosines = (
                (torch.stack([self._vectors[t] for t in pool]) @ query).tolist() if pool else []
            )
            best = sorted(range(len(pool)), key=cosines.__getitem__, reverse=True)[:_SENTENCES]
            scores = [round(cosines[place], _SCORE_DIGITS) for place in best]
            found.append({"dpr": [pool[place] for place in best], "dpr_score": scores})
        return found
