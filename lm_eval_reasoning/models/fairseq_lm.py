"""The word-level fairseq model of Khandelwal et al. (2020), as a transformers model.

XGLM is fairseq's pre-norm decoder. It only needs adaptive inputs, an adaptive softmax, and its
final norm taken out.
"""

import re
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import tokenizers
import torch
import transformers
from tokenizers import pre_tokenizers
from torch import Tensor, nn

from lm_eval_reasoning.data.rows import read_text
from lm_eval_reasoning.engines.hf import checkpoints
from lm_eval_reasoning.engines.hf.checkpoints import Weights
from lm_eval_reasoning.engines.hf.pickles import read_pickle
from lm_eval_reasoning.errors import UserError

_SPECIAL_WORDS = ["<s>", "<pad>", "</s>", "<unk>"]
_PAD, _END = 1, 2
_PUNCTUATION = r"""[.,!;?\-()"']"""
_PLACEHOLDERS = r".*\._float_tensor|(.*\.)?version"
# What the training arguments must say, if they say anything.
_ARCHITECTURE = {"activation_fn": "relu", "decoder_normalize_before": True}


class _AdaptiveInput(nn.Module):
    """Bands of words, the rarer ones with narrower vectors. A band is a table and a projection."""

    def __init__(self, shapes: list[torch.Size], width: int) -> None:
        super().__init__()
        self.width = width
        self.embeddings: Any = nn.ModuleList(
            nn.Sequential(nn.Embedding(words, own), nn.Linear(own, width, bias=False))
            for words, own in shapes
        )

    def forward(self, tokens: Tensor) -> Tensor:
        vectors: Tensor = self.embeddings[0][0].weight.new_empty(*tokens.shape, self.width)
        start = 0
        for band in self.embeddings:
            inside = (tokens >= start) & (tokens < start + band[0].num_embeddings)
            vectors[inside] = band(tokens[inside] - start)
            start += band[0].num_embeddings
        return vectors.mul_(self.width**0.5)


class _AdaptiveSoftmax(nn.Module):
    """Log-probabilities, from the input's own tables and projections."""

    def __init__(self, inputs: _AdaptiveInput) -> None:
        super().__init__()
        self._bands = list(inputs.embeddings)
        self.class_proj = nn.Linear(inputs.width, len(self._bands) - 1, bias=False)

    def forward(self, states: Tensor) -> Tensor:
        (common, _), *rare = self._bands
        head = torch.cat([states @ common.weight.T, self.class_proj(states)], -1).log_softmax(-1)
        words, *classes = head.split([common.num_embeddings, *[1] * len(rare)], -1)  # type: ignore[no-untyped-call]
        tails = [
            share + (states @ projection.weight @ table.weight.T).log_softmax(-1)
            for share, (table, projection) in zip(classes, rare, strict=True)
        ]
        return torch.cat([words, *tails], -1)


def load_fairseq(path: Path, dictionary: Path) -> tuple[Any, Any]:
    """The model and its tokenizer."""
    if not dictionary.is_file():
        raise UserError(f"{path} needs its dict.txt. Put it beside it, or name it as dictionary=.")
    saved = read_pickle(path, "args", "model")
    arguments = vars(saved["args"])
    for name, value in _ARCHITECTURE.items():
        if arguments.get(name, value) != value:
            raise UserError(f"{path} is not the WikiText-103 model: its {name} is not {value}.")
    (weights,) = checkpoints.split(saved["model"], path, "decoder.")
    weights = _split_projections(checkpoints.without(weights, _PLACEHOLDERS))
    tables = (f"embed_tokens.embeddings.{band}.0.weight" for band in count())
    shapes = [weights[key].shape for key in takewhile(weights.__contains__, tables)]
    hidden, width = checkpoints.require(weights, "layers.0.fc1.weight", path).shape
    config = transformers.XGLMConfig(
        vocab_size=sum(words for words, _ in shapes),
        d_model=width,
        ffn_dim=hidden,
        num_layers=arguments["decoder_layers"],
        attention_heads=arguments["decoder_attention_heads"],
        activation_function="relu",
        max_position_embeddings=arguments.get("tokens_per_sample", 3072),
        pad_token_id=_PAD,
        eos_token_id=_END,
    )

    def make() -> Any:
        model = transformers.XGLMForCausalLM(config)
        model.model.embed_tokens = _AdaptiveInput(shapes, width)
        model.model.layer_norm = nn.Identity()
        model.lm_head = _AdaptiveSoftmax(model.model.embed_tokens)
        model.generation_config.eos_token_id = [_END, _PAD]
        return model

    tokenizer = _word_tokenizer(dictionary, config.vocab_size)
    weights = checkpoints.renamed(_without_tied_copies(weights), "^", "model.")
    weights = checkpoints.renamed(weights, r"^model\.adaptive_softmax\.head\.", "lm_head.")
    return checkpoints.build(make, weights, path), tokenizer


def _split_projections(weights: Weights) -> Weights:
    """Older files stack the queries, keys and values."""
    result = {}
    for key, tensor in weights.items():
        if stacked := re.fullmatch(r"(.*\.)in_proj_(weight|bias)", key):
            for name, part in zip("qkv", tensor.chunk(3), strict=True):
                result[f"{stacked[1]}{name}_proj.{stacked[2]}"] = part
        else:
            result[key] = tensor
    return result


def _without_tied_copies(weights: Weights) -> Weights:
    """An output weight that differs from its input weight stays, and is then refused."""
    ties = {"head.word_proj": "0.0"}
    for band in takewhile(lambda n: f"embed_tokens.embeddings.{n}.0.weight" in weights, count(1)):
        ties |= {f"tail.{band - 1}.0": f"{band}.1", f"tail.{band - 1}.2": f"{band}.0"}
    originals = {
        f"adaptive_softmax.{copy}.weight": weights.get(f"embed_tokens.embeddings.{original}.weight")
        for copy, original in ties.items()
    }
    return {
        key: tensor
        for key, tensor in weights.items()
        if (original := originals.get(key)) is None or not torch.equal(original, tensor)
    }


def _word_tokenizer(dictionary: Path, size: int) -> Any:
    lines = filter(str.strip, read_text(dictionary).split("\n"))
    words = [*_SPECIAL_WORDS, *(line.rstrip().rpartition(" ")[0] for line in lines)]
    vocabulary = {word: index for index, word in enumerate(words)}
    if not len(words) == len(vocabulary) == size:
        raise UserError(
            f"{dictionary} must have a line 'word count' for each of the model's "
            f"{size - len(_SPECIAL_WORDS):,} words, and it has "
            f"{len(vocabulary) - len(_SPECIAL_WORDS):,}. Use the one that the model was trained on."
        )
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, unk_token="<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.WhitespaceSplit(),
            pre_tokenizers.Split(tokenizers.Regex(_PUNCTUATION), "isolated"),
        ]
    )
    # `<unk>` is no special token, so that it stays in an answer as the wrong word that it is.
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, pad_token="<pad>", eos_token="</s>"
    )
