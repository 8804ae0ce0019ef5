"""BM25 over each request's own candidates."""

import logging
from collections.abc import Iterator, Sequence
from unicodedata import normalize

import bm25s
import numpy as np

from lm_eval_reasoning.contracts.evidence import Evidence
from lm_eval_reasoning.retrieval.base import Retriever, Scores

# The library sets its logger to DEBUG, and would log once for every pool.
logging.getLogger("bm25s").setLevel(logging.WARNING)


def tokenize(texts: Sequence[str]) -> list[list[str]]:
    """Lower-case words of two or more characters, without English stop words."""
    # An accent that is stored apart from its letter would split the word.
    composed = [normalize("NFC", text) for text in texts]
    return list(bm25s.tokenize(composed, return_ids=False, show_progress=False))


class Bm25Retriever(Retriever):
    def scores(self, pools: Sequence[Evidence]) -> Iterator[Scores]:
        for pool in pools:
            query, *candidates = tokenize([pool.query, *pool.candidates])
            if not (query and any(candidates)):
                yield np.zeros(len(candidates), np.float32)
                continue
            index = bm25s.BM25()
            index.index(candidates, show_progress=False)
            yield index.get_scores(query)
