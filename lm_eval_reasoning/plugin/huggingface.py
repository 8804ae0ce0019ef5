"""Repairs to how `hf` loads a model under transformers 5."""

import inspect
from functools import partial, wraps
from importlib.util import find_spec
from pickle import UnpicklingError
from typing import Any

from lm_eval_reasoning.errors import MissingExtraError, RefusedWeightsError

_QUANTIZATION_PREFIXES = ("load_in_", "bnb_4bit_", "llm_int8_")


def patch(huggingface: Any) -> None:
    """T5's config always says that its output layer is tied to its embeddings.

    Loading notices that Flan-T5's differ and unties them. `HFLM` then calls `tie_weights()`, which
    works the ties out afresh from the config, and the model writes nonsense from then on.
    """
    hflm = huggingface.HFLM
    stock_init, stock_create = hflm.__init__, hflm._create_model

    @wraps(stock_create)
    def create_model(lm: Any, *args: Any, **kwargs: Any) -> None:
        try:
            stock_create(lm, *args, **_with_quantization_config(kwargs))
        except UnpicklingError:
            raise RefusedWeightsError(kwargs["pretrained"]) from None
        # The stock class forgets these, and the generation store must tell checkpoints apart.
        lm.subfolder, lm.gguf_file = kwargs.get("subfolder", ""), kwargs.get("gguf_file")
        _keep_ties(getattr(lm, "_model", None))

    @wraps(stock_init)
    def init(lm: Any, *args: Any, **kwargs: Any) -> None:
        _keep_ties(args[0] if args else kwargs.get("pretrained"))
        stock_init(lm, *args, **kwargs)
        accelerator = getattr(lm, "accelerator", None)
        # `HFLM` shares documents out only among GPUs, so each CPU process would run them all.
        if accelerator and accelerator.device.type == "cpu":
            lm._rank, lm._world_size = accelerator.process_index, accelerator.num_processes

    hflm._create_model, hflm.__init__ = create_model, init


def _with_quantization_config(arguments: dict[str, Any]) -> dict[str, Any]:
    """transformers 5 takes `load_in_4bit` and its kin only in a config. `HFLM` passes them bare."""
    asked = {k: v for k, v in arguments.items() if k.startswith(_QUANTIZATION_PREFIXES)}
    rest = {k: v for k, v in arguments.items() if k not in asked}
    if not (asked.get("load_in_4bit") or asked.get("load_in_8bit")):
        return rest if all(name.startswith("load_in_") for name in asked) else arguments
    if not find_spec("bitsandbytes"):
        raise MissingExtraError("load_in_4bit or load_in_8bit", "bitsandbytes")
    from transformers import BitsAndBytesConfig

    return rest | {"quantization_config": BitsAndBytesConfig(**asked)}


def _keep_ties(model: Any) -> None:
    """Make the next `tie_weights()` use the ties that loading settled on."""
    tie_weights = getattr(model, "tie_weights", None)
    if tie_weights and "recompute_mapping" in inspect.signature(tie_weights).parameters:
        vars(model)["tie_weights"] = partial(_tie_once, model)


def _tie_once(model: Any) -> None:
    del vars(model)["tie_weights"]
    model.tie_weights(recompute_mapping=False)
