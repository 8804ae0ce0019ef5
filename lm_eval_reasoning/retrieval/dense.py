"""Retrieval by the similarity of embeddings."""

from collections.abc import Iterable, Iterator, Sequence

import torch
from torch import Tensor
from tqdm import tqdm

from lm_eval_reasoning.contracts.evidence import Evidence
from lm_eval_reasoning.engines.hf.batches import length_batches, tokens_per_pass
from lm_eval_reasoning.engines.hf.kernels import fast_kernels
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.retrieval.base import Retriever, Scores
from lm_eval_reasoning.retrieval.encoders import Encoder, EncoderPair

_REMEMBERED_TEXTS = 200_000


def embed(encoder: Encoder, texts: Sequence[str], progress: str | None = None) -> Tensor:
    """A float32 vector for each text, on the CPU, computed in batches of like length."""
    lengths = encoder.lengths(texts)
    batches = length_batches(
        range(len(texts)), lengths.__getitem__, tokens_per_pass(encoder.model.device)
    )
    order, vectors = [], []
    bar = tqdm(total=len(texts), desc=progress, disable=progress is None)
    with bar, torch.inference_mode(), fast_kernels(encoder.model):
        for batch in batches:
            vectors.append(encoder.encode([texts[index] for index in batch]).float().cpu())
            order += batch
            bar.update(len(batch))
    embedded = torch.cat(vectors)[torch.tensor(order).argsort()]
    if not embedded.isfinite().all():
        raise UserError(
            "The retriever gave a vector that is not finite, which float16 overflow often causes. "
            "Save it in float32, or use another."
        )
    return embedded


class DenseRetriever(Retriever):
    """Each distinct text of a call is embedded once, and remembered while there is room."""

    def __init__(self, encoders: EncoderPair) -> None:
        self.encoders = encoders
        self._known: dict[Encoder, dict[str, Tensor]] = {encoders.query: {}, encoders.passage: {}}

    def scores(self, pools: Sequence[Evidence]) -> Iterator[Scores]:
        for known in self._known.values():
            if len(known) > _REMEMBERED_TEXTS:
                known.clear()
        queries = self._vectors(self.encoders.query, (pool.query for pool in pools), "queries")
        candidates = (text for pool in pools for text in pool.candidates)
        passages = self._vectors(self.encoders.passage, candidates, "passages")
        for pool in pools:
            vectors = torch.stack([passages[text] for text in pool.candidates])
            yield self.encoders.similarity(queries[pool.query][None], vectors)[0].numpy()

    def _vectors(self, encoder: Encoder, texts: Iterable[str], what: str) -> dict[str, Tensor]:
        known = self._known[encoder]
        if new := [text for text in dict.fromkeys(texts) if text not in known]:
            known.update(zip(new, embed(encoder, new, f"Embedding {what}"), strict=True))
        return known
