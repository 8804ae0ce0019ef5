"""Text encoders: Contriever, DPR and sentence-transformers models."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
import transformers
from torch import Tensor

from lm_eval_reasoning.engines.hf.checkpoints import (
    Weights,
    build,
    check_tokenizer,
    find_file,
    load_pretrained,
    without,
)
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.retrieval.published import published_file, read_retriever

_CONTRIEVER_TOKENS = 512
_DPR_TOKENS = 256


class Encoder(ABC):
    def __init__(self, model: Any, tokenizer: Any, max_tokens: int) -> None:
        if isinstance(tokenizer, transformers.PreTrainedTokenizerBase):
            check_tokenizer(tokenizer)
        self.model, self.tokenizer, self.max_tokens = model.eval(), tokenizer, max_tokens

    @abstractmethod
    def encode(self, texts: list[str]) -> Tensor:
        """The vectors of one batch."""

    def lengths(self, texts: Sequence[str]) -> list[int]:
        tokens = self.tokenizer(list(texts), truncation=True, max_length=self.max_tokens)
        return [len(ids) for ids in tokens["input_ids"]]

    def _inputs(self, texts: list[str]) -> Any:
        return self.tokenizer(
            texts, padding=True, truncation=True, max_length=self.max_tokens, return_tensors="pt"
        ).to(self.model.device)


class MeanEncoder(Encoder):
    """Contriever's recipe: the mean of the last hidden states, not normalised."""

    def encode(self, texts: list[str]) -> Tensor:
        inputs = self._inputs(texts)
        mask = inputs["attention_mask"][..., None]
        means: Tensor = (self.model(**inputs).last_hidden_state * mask).sum(1) / mask.sum(1)
        return means


class DprEncoder(Encoder):
    def encode(self, texts: list[str]) -> Tensor:
        # Despite its name, DPR's pooler output is the last hidden state at [CLS].
        vectors: Tensor = self.model(**self._inputs(texts)).pooler_output
        return vectors


class FirstTokenEncoder(Encoder):
    """DPR's recipe on a plain BERT."""

    def encode(self, texts: list[str]) -> Tensor:
        vectors: Tensor = self.model(**self._inputs(texts)).last_hidden_state[:, 0]
        return vectors


class SentenceEncoder(Encoder):
    """One side of a sentence-transformers model, with that side's own prompt."""

    def __init__(self, model: Any, encode_side: Callable[..., Tensor], prompt: str) -> None:
        super().__init__(model, model.tokenizer, model.max_seq_length)
        self._encode_side = encode_side
        # None leaves the choice to the library.
        self.prompt: str | None = prompt

    def lengths(self, texts: Sequence[str]) -> list[int]:
        if callable(self.tokenizer):
            return super().lengths(texts)
        return [len(text.split()) + 1 for text in texts]  # a model of static word vectors

    def encode(self, texts: list[str]) -> Tensor:
        return self._encode_side(
            texts,
            prompt=self.prompt,
            batch_size=len(texts),
            convert_to_tensor=True,
            show_progress_bar=False,
        )


def dot_product(queries: Tensor, passages: Tensor) -> Tensor:
    return queries @ passages.T


class EncoderPair(NamedTuple):
    query: Encoder
    passage: Encoder
    similarity: Callable[[Tensor, Tensor], Tensor] = dot_product


def load_encoders(name: str, passage_name: str | None, device: Any) -> EncoderPair:
    """The kind of model is read from its files. `passage_name` is a second, passage-side model."""
    if path := published_file(name):
        if passage_name:
            raise UserError(f"{name} holds its own passage encoder. Remove passage_encoder=.")
        return _published(path, device)
    if find_file(name, "modules.json"):
        return _sentence_transformers(name, passage_name, device)
    config = transformers.AutoConfig.from_pretrained(name)
    if config.model_type == "dpr":
        return _dpr(name, passage_name, device)
    if config.is_encoder_decoder:
        raise ValueError("it is a seq2seq model, not a text encoder.")
    query = _load(MeanEncoder, transformers.AutoModel, name, _CONTRIEVER_TOKENS, device)
    if not passage_name:
        return EncoderPair(query, query)
    passage = _load(MeanEncoder, transformers.AutoModel, passage_name, _CONTRIEVER_TOKENS, device)
    return EncoderPair(query, passage)


def _published(path: Path, device: Any) -> EncoderPair:
    towers = read_retriever(path)
    config = transformers.BertConfig.from_pretrained(towers.base)
    tokenizer = transformers.AutoTokenizer.from_pretrained(towers.base)
    kind = FirstTokenEncoder if towers.is_dpr else MeanEncoder
    max_tokens = _DPR_TOKENS if towers.is_dpr else _CONTRIEVER_TOKENS

    def encoder(weights: Weights) -> Encoder:
        model = build(
            lambda: transformers.BertModel(config, add_pooling_layer=False),
            without(weights, r"pooler\.dense\.(weight|bias)"),
            path,
        ).to(device, torch.float32)
        return kind(model, tokenizer, min(max_tokens, config.max_position_embeddings))

    query = encoder(towers.query)
    return EncoderPair(query, query if towers.passage is None else encoder(towers.passage))


def _sentence_transformers(name: str, passage_name: str | None, device: Any) -> EncoderPair:
    from sentence_transformers import SentenceTransformer

    def load(location: str) -> Any:
        model = SentenceTransformer(location, device=str(device))
        # It loads in the checkpoint's type, and a CPU is many times slower in 16 bits.
        return model.float() if model.device.type == "cpu" else model

    query = load(name)
    passage = load(passage_name) if passage_name else query
    return EncoderPair(
        SentenceEncoder(query, query.encode_query, _prompts(query)[0]),
        SentenceEncoder(passage, passage.encode_document, _prompts(passage)[1]),
        query.similarity,
    )


def _prompts(model: Any) -> tuple[str, str]:
    """For a query and a passage.

    The library adds empty `query` and `document` prompts, which then hide the model's other ones.
    """
    named = model.prompts
    query = named.get("query") or ""
    passage = named.get("document") or named.get("passage") or named.get("corpus") or ""
    default = named.get(model.default_prompt_name) or ""
    return (query, passage) if query or passage else (default, default)


def _dpr(name: str, passage_name: str | None, device: Any) -> EncoderPair:
    if not passage_name and "question_encoder" not in name:
        raise UserError(
            f"{name} is a DPR model, and DPR has two encoders. Name the question encoder as "
            "retriever= and the context encoder as passage_encoder=."
        )
    passage_name = passage_name or "ctx_encoder".join(name.rsplit("question_encoder", 1))
    return EncoderPair(
        _load(DprEncoder, transformers.DPRQuestionEncoder, name, _DPR_TOKENS, device),
        _load(DprEncoder, transformers.DPRContextEncoder, passage_name, _DPR_TOKENS, device),
    )


def _load(
    kind: type[Encoder], model_class: Any, name: str, max_tokens: int, device: Any
) -> Encoder:
    model, report = load_pretrained(
        model_class, name, dtype=torch.float32, output_loading_info=True
    )
    # transformers would fill missing weights at random, and retrieval would be at chance.
    if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
        raise UserError(
            f"{name} is no {type(model).__name__}: it lacks {len(missing)} weights, such as "
            f"{missing[0]}. Check retriever= and passage_encoder=."
        )
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    positions = getattr(model.config, "max_position_embeddings", max_tokens)
    return kind(model.to(device), tokenizer, min(max_tokens, positions))
