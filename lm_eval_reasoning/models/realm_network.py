"""REALM's embedder, reader and masked LM, built from BERT parts."""

from collections.abc import Sequence
from typing import Any

import torch
import transformers
from torch import Tensor, nn

from lm_eval_reasoning.engines.hf import checkpoints
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.retrieval.encoders import Encoder

# What a REALM config means where it is silent.
_DEFAULTS = {
    "hidden_act": "gelu_new",
    "retriever_proj_size": 128,
    "span_hidden_size": 256,
    "max_span_width": 10,
    "reader_layer_norm_eps": 1e-3,
    "reader_seq_len": 320,
}
# Wikipedia's index, and heads that no part of open QA runs.
_UNUSED = r"block_emb|embedder\.cls\.predictions\..*|reader\.cls\..*|reader\.realm\.pooler\..*"


class _Embedder(nn.Module):
    def __init__(self, config: Any) -> None:
        super().__init__()
        self.realm = transformers.BertModel(config)
        width = config.retriever_proj_size
        self.dense = nn.Linear(config.hidden_size, width)
        self.LayerNorm = nn.LayerNorm(width, config.layer_norm_eps)

    @property
    def device(self) -> torch.device:
        return self.dense.weight.device

    def forward(self, **inputs: Tensor) -> Any:
        return self.LayerNorm(self.dense(self.realm(**inputs).pooler_output))


class RealmEncoder(Encoder):
    def encode(self, texts: list[str]) -> Tensor:
        vectors: Tensor = self.model(**self._inputs(texts))
        return vectors


class SpanReader(nn.Module):
    def __init__(self, config: Any) -> None:
        super().__init__()
        self.config = config
        self.realm = transformers.BertModel(config, add_pooling_layer=False)
        width = config.span_hidden_size
        self.dense_intermediate = nn.Linear(config.hidden_size, 2 * width)
        self.layer_normalization = nn.LayerNorm(width, config.reader_layer_norm_eps)
        self.dense_output = nn.Linear(width, 1)

    def forward(self, tokens: Tensor, mask: Tensor, facts: Sequence[range]) -> list[Tensor]:
        """For each row, the logits of its fact's spans as [length - 1, start].

        `facts` holds each fact's positions. A span that would pass its end gets minus infinity.
        """
        positions = torch.arange(tokens.shape[1], device=tokens.device)
        segments = torch.stack([positions >= fact.start for fact in facts]).long()
        states = self.realm(input_ids=tokens, attention_mask=mask, token_type_ids=segments)[0]
        extents = positions.new_tensor(range(self.config.max_span_width))[:, None]
        logits = []
        for projected, fact in zip(self.dense_intermediate(states), facts, strict=True):
            starts, ends = projected[fact.start : fact.stop].chunk(2, -1)
            lasts = positions[: len(fact)] + extents
            spans = (starts + ends[lasts.clamp(max=len(fact) - 1)]).relu()
            scores = self.dense_output(self.layer_normalization(spans))[..., 0]
            logits.append(scores.float().masked_fill(lasts >= len(fact), -torch.inf).cpu())
        return logits


def _read(name: str, argument: str) -> tuple[Any, checkpoints.Weights]:
    with checkpoints.loading(name, argument):
        fields, _ = transformers.PreTrainedConfig.get_config_dict(name)
        if fields.pop("model_type", None) != "realm":
            raise UserError(f"{name} has no REALM config. Check {argument}=.")
        weights = checkpoints.read_weights(name)
    # The config says 1, but the tokenizer pads with 0.
    return transformers.BertConfig(**_DEFAULTS | fields | {"pad_token_id": 0}), weights


def load_open_qa(name: str, device: str) -> tuple[RealmEncoder, SpanReader]:
    config, weights = _read(name, "pretrained")
    weights = checkpoints.without(weights, _UNUSED)
    weights = checkpoints.renamed(weights, r"^(embedder|reader)\.(cls|qa_outputs)\.", r"\1.")
    embedder, reader = (
        checkpoints.build(make, part, name).to(device, torch.float32)
        for make, part in zip(
            (lambda: _Embedder(config), lambda: SpanReader(config)),
            checkpoints.split(weights, name, "embedder.", "reader."),
            strict=True,
        )
    )
    with checkpoints.loading(name, "pretrained"):
        tokenizer = transformers.BertTokenizer.from_pretrained(name)
    if len(tokenizer) != config.vocab_size:
        raise UserError(f"{name} lacks the vocab.txt of its {config.vocab_size} tokens. Add it.")
    return RealmEncoder(embedder, tokenizer, config.max_position_embeddings), reader


def load_masked_lm(name: str, device: str) -> Any:
    config, weights = _read(name, "masked_lm")
    weights = checkpoints.without(weights, r"realm\.pooler\..*")
    weights = checkpoints.renamed(weights, r"^realm\.", "bert.")
    # A file may leave out tied copies.
    for copy, original in (
        ("cls.predictions.decoder.weight", "bert.embeddings.word_embeddings.weight"),
        ("cls.predictions.decoder.bias", "cls.predictions.bias"),
    ):
        weights.setdefault(copy, checkpoints.require(weights, original, name))
    model = checkpoints.build(lambda: transformers.BertForMaskedLM(config), weights, name)
    return model.to(device, torch.float32)
