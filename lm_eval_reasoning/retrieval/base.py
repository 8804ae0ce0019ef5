"""What every retriever does."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from lm_eval_reasoning.contracts.evidence import Evidence, Passage

Scores = NDArray[np.float32]


class Retriever(ABC):
    @abstractmethod
    def scores(self, pools: Sequence[Evidence]) -> Iterator[Scores]:
        """For each pool, the score of each candidate against its query. Higher is better."""

    def rank(self, pools: Sequence[Evidence]) -> list[list[Passage]]:
        """Each pool's candidates, best first. Ties keep the order of the file."""
        return [
            [
                Passage(pool.candidates[place], float(scores[place]), place if pool.parts else None)
                for place in np.argsort(-scores, kind="stable").tolist()
            ]
            for pool, scores in zip(pools, self.scores(pools), strict=True)
        ]
