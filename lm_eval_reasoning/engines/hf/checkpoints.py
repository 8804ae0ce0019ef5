"""Published checkpoints: finding their weights, and loading them with every key explained."""

import json
import pickle
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from accelerate import init_empty_weights
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor
from transformers import AutoConfig
from transformers.utils import cached_file

from lm_eval_reasoning.engines.hf.pickles import read_pickle
from lm_eval_reasoning.errors import UserError

Weights = dict[str, Tensor]
_WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")


@contextmanager
def loading(name: str, argument: str) -> Iterator[None]:
    """Turn the failure to find a hub id or folder into a message."""
    if name.startswith(("/", ".", "~")) and not Path(name).is_dir():
        raise UserError(
            f"{argument}={name} is no model's folder or checkpoint. Give its whole path, and "
            "unpack it if it is an archive."
        )
    try:
        yield
    except (OSError, SafetensorError) as error:
        raise UserError(
            f"Cannot load '{name}': {str(error).splitlines()[0]}\nCheck {argument}=."
        ) from None


def check_tokenizer(tokenizer: Any) -> Any:
    """With no files, transformers makes a tokenizer that knows hardly more than special tokens."""
    if len(tokenizer) - len(tokenizer.all_special_ids) <= 2:
        raise UserError(
            f"{tokenizer.name_or_path} has no tokenizer files, so every word would be unknown. "
            "Save the model's tokenizer there."
        )
    return tokenizer


def find_file(name: str, file: str) -> Path | None:
    """A file of a hub model or a folder."""
    found = cached_file(name, file, _raise_exceptions_for_missing_entries=False)
    return Path(found) if found else None


def read_weights(name: str) -> Weights:
    """The tensors of a hub model or a `save_pretrained` folder, under their stored names."""
    for file in _WEIGHT_FILES:
        if path := find_file(name, file):
            paths = [path]
        elif index := find_file(name, f"{file}.index.json"):
            shards = set(json.loads(index.read_bytes())["weight_map"].values())
            paths = [Path(cached_file(name, shard)) for shard in sorted(shards)]
        else:
            continue
        parts = (load_file(p) if p.suffix == ".safetensors" else read_pickle(p) for p in paths)
        return {key: tensor for part in parts for key, tensor in part.items()}
    raise FileNotFoundError(f"it has no {' or '.join(_WEIGHT_FILES)}.")


def load_pretrained(loader: Any, name: str, **options: Any) -> Any:
    """`from_pretrained`, also for a `pytorch_model.bin` in the old format that torch refuses."""
    try:
        return loader.from_pretrained(name, **options)
    except pickle.UnpicklingError:
        weights = read_weights(name)
    config, options = AutoConfig.from_pretrained(name, return_unused_kwargs=True, **options)
    kind = loader._model_mapping[type(config)] if hasattr(loader, "_model_mapping") else loader
    loaded = kind.from_pretrained(None, config=config, state_dict=weights, **options)
    # A LoRA adapter finds its base model by this name.
    model = loaded[0] if options.get("output_loading_info") else loaded
    model.name_or_path = model.config.name_or_path = name
    return loaded


def renamed(weights: Mapping[str, Tensor], pattern: str, replacement: str) -> Weights:
    return {re.sub(pattern, replacement, key): tensor for key, tensor in weights.items()}


def without(weights: Mapping[str, Tensor], pattern: str) -> Weights:
    return {key: tensor for key, tensor in weights.items() if not re.fullmatch(pattern, key)}


def split(weights: Mapping[str, Tensor], source: Any, *prefixes: str) -> list[Weights]:
    """The weights under each prefix, without it. Every key must be under one."""
    if others := [key for key in weights if not key.startswith(prefixes)]:
        raise _mismatch(source, "has unexpected", others)
    return [
        {key.removeprefix(prefix): t for key, t in weights.items() if key.startswith(prefix)}
        for prefix in prefixes
    ]


def require(weights: Mapping[str, Tensor], key: str, source: Any) -> Tensor:
    if key not in weights:
        raise _mismatch(source, "lacks", [key])
    return weights[key]


def build(make: Callable[[], Any], weights: Mapping[str, Tensor], source: Any) -> Any:
    """The model with exactly these weights. transformers would fill missing ones at random."""
    with init_empty_weights():
        model = make()
    weights = without(weights, r"(.*\.)?position_ids")
    wanted = model.state_dict()
    faults = {
        "lacks": wanted.keys() - weights.keys(),
        "has unexpected": weights.keys() - wanted.keys(),
        "has wrongly shaped": {
            key for key in wanted.keys() & weights.keys() if wanted[key].shape != weights[key].shape
        },
    }
    for fault, keys in faults.items():
        if keys:
            raise _mismatch(source, fault, sorted(keys))
    model.load_state_dict(weights, assign=True)
    if hasattr(model, "all_tied_weights_keys"):
        # Each weight is as the file has it, and a later `tie_weights()` must not replace any.
        model.config.tie_word_embeddings, model.all_tied_weights_keys = False, {}
    return model.eval()


def _mismatch(source: Any, fault: str, keys: list[str]) -> UserError:
    return UserError(
        f"{source} is not in the expected layout: it {fault} weights ({len(keys)} in all), such as "
        f"{keys[0]}. Check that it is a checkpoint of this kind of model."
    )
