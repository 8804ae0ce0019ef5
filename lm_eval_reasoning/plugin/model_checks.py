"""Mistakes in a model's name and arguments, for `run` and `batch`."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lm_eval_reasoning.errors import UserError, did_you_mean
from lm_eval_reasoning.models.backends import parameters_of

_DTYPES = r"auto|half|double|b?float\d*\w*"


def check_model_names(name: str, arguments: dict[str, Any]) -> None:
    """Mistakes in what was typed."""
    import lm_eval.models  # noqa: F401  (fills the registry)
    from lm_eval.api.registry import get_model, model_registry

    if name not in model_registry:
        is_checkpoint = "/" in name and f" Give a checkpoint in model_args, as pretrained={name}."
        hint = is_checkpoint or did_you_mean(name, model_registry.keys())
        raise UserError(f"There is no model '{name}'.{hint}")
    if (dtype := arguments.get("dtype")) and not re.fullmatch(_DTYPES, str(dtype)):
        raise UserError(f"dtype={dtype} is no type. Use float32, bfloat16, float16 or auto.")
    needed = parameters_of(get_model(name)).get("pretrained")
    if needed and needed.default is needed.empty and "pretrained" not in arguments:
        raise UserError(f"--model {name} needs a checkpoint: --model_args pretrained=NAME.")


def check_model_files(name: str, arguments: dict[str, Any]) -> None:
    """What this machine lacks."""
    from lm_eval_reasoning.models.backends import check_available

    check_available(name, arguments)
    checkpoint = str(arguments.get("pretrained", ""))
    folder = Path(checkpoint)
    reads_config = name in ("classifier", "hf", "hf-fast") and checkpoint and folder.is_dir()
    if reads_config and not (
        arguments.keys() & {"gguf_file", "subfolder"} or any(folder.glob("*config.json"))
    ):
        inner = next(folder.glob("*/config.json"), None)
        advice = f"Did you mean {inner.parent}?" if inner else "Name a checkpoint's folder."
        raise UserError(f"pretrained={checkpoint} holds no config.json. {advice}")


@contextmanager
def naming_unknown_arguments(model: str, arguments: dict[str, Any]) -> Iterator[None]:
    """Models pass what they do not know down to their library, which is the one to object."""
    try:
        yield
    except TypeError as error:
        unexpected = re.search(r"unexpected keyword argument '(\w+)'", str(error))
        if not unexpected or unexpected[1] not in arguments:
            raise
        raise UserError(
            f"--model {model} takes no argument '{unexpected[1]}'. Remove it from "
            "--model_args. Task options go in --metadata."
        ) from None
