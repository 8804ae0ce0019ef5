"""The encoder of an index, and telling whether another one is the same."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, get_args

import numpy as np
import torch
import xxhash
from numpy.typing import NDArray

from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.retrieval.dense import DenseRetriever, embed
from lm_eval_reasoning.retrieval.encoders import Encoder, SentenceEncoder
from lm_eval_reasoning.retrieval.index.manifest import EncoderFacts, Similarity
from lm_eval_reasoning.retrieval.loading import load_retriever

_PROBE = "Why does Mount Fuji's summit stay below 0 °C?"
# Far above what another device or half precision changes, and far below another pooling rule.
_PROBE_TOLERANCE = 0.05


class Embedder:
    """Makes vectors on which a plain inner product or distance is the encoder's similarity."""

    def __init__(self, retriever: str, passage_encoder: str | None, device: Any) -> None:
        loaded = load_retriever(retriever, passage_encoder, device)
        assert isinstance(loaded, DenseRetriever)
        self._encoders, self._names = loaded.encoders, (retriever, passage_encoder)
        similarity: Any = getattr(self._encoders.query.model, "similarity_fn_name", "dot")
        if similarity not in get_args(Similarity.__value__):
            raise UserError(
                f"{retriever} compares vectors by {similarity}, which an index cannot. "
                f"Use a model that compares by {', '.join(get_args(Similarity.__value__))}."
            )
        self._similarity: Similarity = similarity

    def queries(self, texts: Sequence[str]) -> NDArray[np.float32]:
        return self._vectors(self._encoders.query, texts)

    def passages(self, texts: Sequence[str]) -> NDArray[np.float32]:
        return self._vectors(self._encoders.passage, texts)

    def _vectors(self, encoder: Encoder, texts: Sequence[str]) -> NDArray[np.float32]:
        vectors = embed(encoder, texts)
        if self._similarity == "cosine":
            vectors = torch.nn.functional.normalize(vectors)
        return vectors.numpy()

    @cached_property
    def facts(self) -> EncoderFacts:
        retriever, passage_encoder = self._names
        query, passage = self._encoders.query, self._encoders.passage
        hashes = {model: _weights_hash(model) for model in {query.model, passage.model}}
        return EncoderFacts(
            retriever=_from_anywhere(retriever),
            passage_encoder=passage_encoder and _from_anywhere(passage_encoder),
            similarity=self._similarity,
            weights=f"{hashes[query.model]}/{hashes[passage.model]}",
            max_tokens=passage.max_tokens,
            probe=[self.queries([_PROBE])[0].tolist(), self.passages([_PROBE])[0].tolist()],
        )

    def check_same(self, built_with: EncoderFacts, folder: Path) -> None:
        """A copy of the encoder under another name is the same, and a changed one is not."""
        if not _behave_alike(self.facts, built_with):
            self._use_the_librarys_prompts()
        if self.facts.weights != built_with.weights:
            difference = "other weights"
        elif not _behave_alike(self.facts, built_with):
            difference = "another tokenizer, pooling, prompt, length limit or similarity"
        else:
            return
        raise UserError(
            f"The index {folder} was built with the retriever {built_with.retriever}, and "
            f"{self._names[0]} as it loads now has {difference}. Name the encoder that built it, "
            "or build a new index in another folder."
        )

    def _use_the_librarys_prompts(self) -> None:
        """Indexes of release 0.1 have these, and a query must be embedded as the passages were."""
        for encoder in (self._encoders.query, self._encoders.passage):
            if isinstance(encoder, SentenceEncoder):
                encoder.prompt = None
        del self.facts


def _behave_alike(one: EncoderFacts, other: EncoderFacts) -> bool:
    found, expected = np.array(one.probe), np.array(other.probe)
    if (found.shape, one.similarity, one.max_tokens) != (
        expected.shape,
        other.similarity,
        other.max_tokens,
    ):
        return False
    errors = np.linalg.norm(found - expected, axis=1)
    return bool((errors <= _PROBE_TOLERANCE * np.linalg.norm(expected, axis=1)).all())


def _weights_hash(model: Any) -> str:
    """Names and order are left out, as libraries change them. An absent pooler loads at random."""
    digests = sorted(
        xxhash.xxh3_128_digest(weight.detach().float().cpu().contiguous().numpy().data)
        for name, weight in model.named_parameters()
        if "pooler" not in name
    )
    return xxhash.xxh3_128_hexdigest(b"".join(digests))


def _from_anywhere(name: str) -> str:
    path = Path(name).expanduser()
    return str(path.resolve()) if path.exists() else name
