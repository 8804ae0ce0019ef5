"""Loading the model to train, and saving it in the form that `lm_eval` loads."""

from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from transformers import (
    AutoConfig,
    AutoModelForSeq2SeqLM,
    AutoModelForSequenceClassification,
    AutoTokenizer,
    GenerationConfig,
)

from lm_eval_reasoning.contracts.evidence import YES_OR_NO
from lm_eval_reasoning.engines.hf.checkpoints import load_pretrained
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.tasks.trainable import TRAINED_WITH
from lm_eval_reasoning.training.folder import writing
from lm_eval_reasoning.training.recipe import Recipe

_TOKEN_SETTINGS = ("bos", "decoder_start", "eos", "forced_bos", "pad")


def load_tokenizer(recipe: Recipe) -> Any:
    """Also checks that the checkpoint suits the recipe, before its weights are read."""
    try:
        config = AutoConfig.from_pretrained(recipe.pretrained)
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot load pretrained: {recipe.pretrained}. {error}") from None
    if recipe.kind == "seq2seq" and not config.is_encoder_decoder:
        raise UserError(
            f"{recipe.pretrained} is no encoder-decoder model. Name one such as "
            "google/flan-t5-base or facebook/bart-large."
        )
    if recipe.max_length > (window := getattr(config, "max_position_embeddings", 0) or 2**31):
        raise UserError(f"{recipe.pretrained} reads {window} tokens at most. Lower max_length.")
    tokenizer = AutoTokenizer.from_pretrained(recipe.pretrained)
    if tokenizer.pad_token_id is None:
        raise UserError(f"{recipe.pretrained} has no padding token. Name a model such as BART.")
    return tokenizer


def load_model(recipe: Recipe, wording: dict[str, Any]) -> Any:
    torch.manual_seed(recipe.seed)
    if recipe.kind == "classifier":
        model = load_pretrained(
            AutoModelForSequenceClassification,
            recipe.pretrained,
            dtype=torch.float32,
            id2label=dict(enumerate(YES_OR_NO)),
            label2id={label: index for index, label in enumerate(YES_OR_NO)},
            ignore_mismatched_sizes=True,
        )
    else:
        model = load_pretrained(AutoModelForSeq2SeqLM, recipe.pretrained, dtype=torch.float32)
        # BART comes set up for summaries, where no three tokens may repeat. A list needs them to.
        names = (f"{name}_token_id" for name in _TOKEN_SETTINGS)
        model.generation_config = GenerationConfig(
            **{name: getattr(model.generation_config, name) for name in names}
        )
    # The harness takes a model's window from here, so evaluation shortens evidence as training did.
    model.config.n_positions = recipe.max_length
    setattr(model.config, TRAINED_WITH, wording)
    if not (lora := recipe.lora):
        return model
    from peft import LoraConfig, get_peft_model

    is_classifier = recipe.kind == "classifier"
    # PEFT knows heads by a few names. It would freeze BART's and T5's at their random weights.
    heads = [
        name
        for name, part in model.named_children()
        if is_classifier and part is not model.base_model and list(part.parameters())
    ]
    config = LoraConfig(
        task_type="SEQ_CLS" if is_classifier else "SEQ_2_SEQ_LM",
        modules_to_save=heads or None,
        r=lora.rank,
        lora_alpha=lora.alpha,
        lora_dropout=lora.dropout,
        target_modules=lora.modules,
    )
    try:
        return get_peft_model(model, config)
    except ValueError as error:
        layers = (name for name, part in model.named_modules() if isinstance(part, torch.nn.Linear))
        known = ", ".join(dict.fromkeys(name.rpartition(".")[2] for name in layers))
        raise UserError(f"Set lora.modules to some of these layers: {known}. {error}") from None


def export(model: Any, tokenizer: Any, folder: Path) -> None:
    """A plain checkpoint, with any adapter merged in."""
    if hasattr(model, "merge_and_unload"):
        model = deepcopy(model).merge_and_unload()
    with writing(folder):
        model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
