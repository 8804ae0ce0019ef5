"""What `fid` and `atlas` share: a retriever, and a T5 that reads its passages apart."""

from pathlib import Path
from typing import Any, NamedTuple

import transformers
from torch import Tensor

from lm_eval_reasoning.contracts.evidence import Evidence
from lm_eval_reasoning.contracts.request import Request
from lm_eval_reasoning.engines.devices import side_device
from lm_eval_reasoning.engines.fitting import fitted_each
from lm_eval_reasoning.engines.hf import checkpoints
from lm_eval_reasoning.engines.hf.fusion import FusionEngine, fused_prompt
from lm_eval_reasoning.engines.hf.sharing import SharingHFLM
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.models import system
from lm_eval_reasoning.models.backends import batch_rows, open_store, refuse_unknown
from lm_eval_reasoning.models.retrieving import open_index
from lm_eval_reasoning.retrieval.depth import Depth

_CROSS_BIAS = "decoder.block.0.layer.1.EncDecAttention.relative_attention_bias.weight"
# The published FiD folder has no tokenizer.
_T5_TOKENIZER = "google-t5/t5-base"


class T5Checkpoint(NamedTuple):
    weights: checkpoints.Weights
    # The hub id or folder that has the config.
    base: str
    cross_bias: Tensor | None = None


def read_t5(name: str) -> T5Checkpoint:
    """Any T5, or one saved inside FiD's wrappers."""
    with checkpoints.loading(name, "pretrained"):
        stored = checkpoints.read_weights(name)
    weights = checkpoints.renamed(stored, r"^(encoder\.encoder\.block\.\d+\.)module\.", r"\1")
    weights = checkpoints.renamed(weights, r"^encoder\.encoder\.", "encoder.")
    # The first T5 checkpoints have this tensor too, but were not trained with it.
    is_fid = weights.keys() != stored.keys()
    return T5Checkpoint(weights, name, weights.get(_CROSS_BIAS) if is_fid else None)


def _build_t5(checkpoint: T5Checkpoint, source: str) -> Any:
    with checkpoints.loading(checkpoint.base, "pretrained"):
        fields, _ = transformers.T5Config.get_config_dict(checkpoint.base)
    if fields.get("model_type") != "t5":
        raise UserError(f"{checkpoint.base} has no T5 config, and Fusion-in-Decoder needs a T5.")
    config = transformers.T5Config.from_dict({"decoder_start_token_id": 0} | fields)
    weights = {key: tensor for key, tensor in checkpoint.weights.items() if key != _CROSS_BIAS}
    shared = checkpoints.require(weights, "shared.weight", source)
    # A file may leave out tied copies. Only the T5 that scales its outputs ties its output layer.
    tied = ["encoder.embed_tokens", "decoder.embed_tokens"]
    tied += ["lm_head"] if config.scale_decoder_outputs else []
    weights = {f"{name}.weight": shared for name in tied} | weights
    return checkpoints.build(
        lambda: transformers.T5ForConditionalGeneration(config), weights, source
    )


def _load_tokenizer(name: str | None, base: str) -> Any:
    files = ("tokenizer.json", "spiece.model")
    name = name or (base if any(checkpoints.find_file(base, f) for f in files) else _T5_TOKENIZER)
    with checkpoints.loading(name, "tokenizer"):
        return transformers.AutoTokenizer.from_pretrained(name)


class FusionSystem(system.System):
    # The tokens of one input.
    default_max_length: int
    engine: FusionEngine

    def __init__(
        self,
        pretrained: str | None = None,
        retriever: str | None = None,
        passage_encoder: str | None = None,
        k: int | str = 5,
        tokenizer: str | None = None,
        max_length: int | None = None,
        dtype: str = "float32",
        device: str | None = None,
        store: str | None = None,
        index: str | Path | None = None,
        search_effort: int | None = None,
        index_gpus: bool = False,
        **others: Any,
    ) -> None:
        refuse_unknown(self.name, others)
        if not pretrained:
            raise UserError("Name the checkpoint or any T5, as in pretrained=google/flan-t5-base.")
        self.depth, precision, path = Depth(k), system.float_type(dtype), open_store(store)
        rows, device = batch_rows(others), side_device(device)
        opened = open_index(index, search_effort, index_gpus)
        checkpoint = self.read_checkpoint(pretrained)
        default = self.own_retriever(pretrained)
        self.open_retriever(retriever, passage_encoder, opened, device, default)
        lm = system.as_harness_model(
            SharingHFLM,
            _build_t5(checkpoint, pretrained).to(device, precision),
            tokenizer=_load_tokenizer(tokenizer, checkpoint.base),
            backend="seq2seq",
            max_length=max_length or self.default_max_length,
        )
        super().__init__(FusionEngine(lm, path, rows, checkpoint.cross_bias))

    def read_checkpoint(self, pretrained: str) -> T5Checkpoint:
        return read_t5(pretrained)

    def own_retriever(self, pretrained: str) -> str:
        raise NotImplementedError

    def encoder_input(self, evidence: Evidence, passage: str) -> str:
        raise NotImplementedError

    def scored_tokens(self, context: str, continuation: str) -> int:
        return len(self.engine.label_tokens(continuation))

    def final_prompt(self, request: Request, new_tokens: int) -> str:
        evidence, retrieved = system.evidence_of(request), request.retrieved or []
        texts = fitted_each(
            request,
            [passage.text for passage in retrieved] or [""],
            lambda text: self.engine.fits(self.encoder_input(evidence, text), new_tokens),
        )
        inputs = [self.encoder_input(evidence, text) for text in texts]
        system.log_evidence(request, retrieved, texts[: len(retrieved)])
        request.trace["prompt"] = "\n".join(inputs)
        return fused_prompt(inputs)
