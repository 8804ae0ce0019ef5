"""Loading the model that a wrapper reads with."""

import inspect
import re
from annotationlib import Format
from collections.abc import Callable, Iterable, Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import lm_eval.models  # noqa: F401  (fills the registry)
from lm_eval.api.model import LM
from lm_eval.api.registry import get_model, model_registry

from lm_eval_reasoning.engines.adapters import engine_for
from lm_eval_reasoning.engines.base import Engine
from lm_eval_reasoning.engines.reader import Reader
from lm_eval_reasoning.engines.store import Store
from lm_eval_reasoning.errors import MissingExtraError, UserError, did_you_mean

DEFAULT_BACKEND = "hf-fast"
# The command line hands these to every model.
_HARNESS_ARGUMENTS = {"batch_size", "max_batch_size", "seed", "trust_remote_code"}


class NoLanguageModel(LM):  # type: ignore[misc]
    """Stands behind a system that answers by a rule of its own, and writes no free text."""

    def generate_until(self, requests: Any) -> Any:
        raise UserError(f"This model cannot do {requests[0].task_name}. Choose another task.")

    loglikelihood = loglikelihood_rolling = generate_until


def parameters_of(constructor: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    """A user's model may be annotated with names that only a type checker imports."""
    return inspect.signature(constructor, annotation_format=Format.FORWARDREF).parameters


def refuse_unknown(name: str, arguments: Iterable[str]) -> None:
    if unknown := {*arguments} - _HARNESS_ARGUMENTS:
        raise UserError(f"{name} takes no argument '{min(unknown)}'. Remove it from --model_args.")


def refuse_index(name: str, arguments: Iterable[str], reason: str = "it retrieves nothing") -> None:
    if "index" in arguments:
        raise UserError(
            f"{name} cannot use index=, since {reason}. For a corpus, use --model rag, fid, atlas "
            "or dsp."
        )


def open_store(store: str | Path | None) -> Path | None:
    """Check a `store=` argument, so that a bad one is refused before the model loads."""
    return Store(Path(store).expanduser()).path if store else None


def check_available(backend: str, arguments: Mapping[str, Any]) -> None:
    """Raise UserError if this machine lacks the back end's package or the checkpoint."""
    if backend.startswith("vllm") and not find_spec("vllm"):
        raise MissingExtraError(f"The model {backend}", "vllm")
    checkpoint = str(arguments.get("pretrained", ""))
    is_local = checkpoint.startswith(("/", "./", "../")) and "base_url" not in arguments
    if is_local and not Path(checkpoint).exists():
        raise UserError(f"{checkpoint} does not exist. Check the path.")


def check_backend(backend: str, arguments: dict[str, Any]) -> None:
    if backend not in model_registry:
        raise UserError(
            f"backend={backend} is no harness model.{did_you_mean(backend, model_registry.keys())}"
        )
    if backend.startswith(("hf", "vllm")) and "pretrained" not in arguments:
        raise UserError("Name the model that reads, such as pretrained=google/flan-t5-base.")
    check_available(backend, arguments)


def load_engine(backend: str, store: str | None, arguments: dict[str, Any]) -> Engine:
    """The engine of any harness model, loaded with these arguments."""
    check_backend(backend, arguments)
    path, model_class = open_store(store), get_model(backend)
    # The command line's default of 1 would turn batching off.
    if backend in ("hf", "vllm") and str(arguments.get("batch_size", 1)) == "1":
        arguments = arguments | {"batch_size": 16 if backend == "hf" else "auto"}
    if backend == "hf":
        arguments = {"device": "cuda:0", **arguments}  # falls back to the CPU, unlike "cuda"
    if not issubclass(model_class, Reader):
        return engine_for(model_class.create_from_arg_obj(arguments), path)
    if model_class.prepare is not Reader.prepare or (
        model_class.generate_until is not Reader.generate_until
    ):
        raise UserError(
            f"backend={backend} is itself a wrapper. Name a plain model, such as hf-fast."
        )
    reader: Reader = model_class(store=store, **arguments)
    return reader.engine


def batch_rows(arguments: Mapping[str, Any]) -> int | None:
    """The most rows in a batch, if the user chose any."""
    size = "auto" if arguments.get("batch_size") is None else str(arguments["batch_size"])
    if not re.fullmatch(r"[1-9]\d*|auto(:\d+)?", size):
        raise UserError(f"--batch_size {size} must be a whole number or auto.")
    # The command line cannot tell its default of 1 from a choice, so 1 means automatic.
    return int(size) if size.isdigit() and int(size) > 1 else arguments.get("max_batch_size")
