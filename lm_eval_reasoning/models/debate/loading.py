"""From an entry of the panel to the harness model that serves it."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any
from urllib.parse import urlsplit

from lm_eval.api.registry import get_model
from lm_eval.models.api_models import TemplateAPI

from lm_eval_reasoning.engines.reader import Reader
from lm_eval_reasoning.errors import UserError, did_you_mean
from lm_eval_reasoning.models.backends import DEFAULT_BACKEND, check_backend, parameters_of
from lm_eval_reasoning.models.debate.panel import RUN_ARGUMENTS, Seat

_CHAT_SERVER, _TEXT_SERVER = "local-chat-completions", "local-completions"
_SERVER_DEFAULTS = {"num_concurrent": 8, "max_retries": 6}
_VARIABLE = re.compile(r"[A-Z_][A-Z0-9_]*")


@dataclass(frozen=True)
class Plan:
    """Agents with equal plans share one loaded model."""

    backend: str
    arguments: dict[str, Any] = field(repr=False)
    is_server: bool = False
    # The tokenizer and the window of a chat server, where the panel states them.
    window: tuple[str, int] | None = None


def plan_for(seat: Seat, run_arguments: Mapping[str, Any], from_file: bool) -> Plan:
    """`from_file` says that the user did not type this address, so no default key goes there."""
    url = seat.base_url or str(seat.model_args.get("base_url", ""))
    backend = seat.backend or (_server_kind(url) if url else DEFAULT_BACKEND)
    check_backend(backend, {"pretrained": seat.model} | ({"base_url": url} if url else {}))
    kind = get_model(backend)
    if issubclass(kind, Reader) and not backend.endswith("-fast"):
        raise UserError(f"{backend} is itself a wrapper. Name a plain back end, such as hf-fast.")
    if issubclass(kind, TemplateAPI):
        return _server_plan(seat, backend, url, from_file)
    if url or seat.api_key or seat.api_key_env:
        raise UserError(f"base_url and keys are for a server, and {backend} is none. Remove one.")
    # A local model hands what it does not know to its library, which objects by itself.
    known = _parameters(get_model(backend.removesuffix("-fast")))
    for name in seat.model_args.keys() - known:
        if close := get_close_matches(name.lower(), known, n=1, cutoff=0.8):
            raise UserError(f"{backend} takes no argument '{name}'. Did you mean '{close[0]}'?")
    return Plan(backend, {**run_arguments, "pretrained": seat.model, **seat.model_args})


def _server_kind(url: str) -> str:
    path = _split(url).path.rstrip("/")
    is_text = path.endswith("/completions") and not path.endswith("/chat/completions")
    return _TEXT_SERVER if is_text else _CHAT_SERVER


def _server_plan(seat: Seat, backend: str, url: str, from_file: bool) -> Plan:
    given = {k: v for k, v in seat.model_args.items() if k not in RUN_ARGUMENTS | {"api_key"}}
    known = _parameters(get_model(backend))
    for name in given.keys() - known:
        raise UserError(f"{backend} takes no argument '{name}'.{did_you_mean(name, known)}")
    arguments: dict[str, Any] = {**_SERVER_DEFAULTS, **given, "model": seat.model}
    if key := _key(seat):
        arguments["header"] = {"Authorization": f"Bearer {key}", **given.get("header", {})}
    if backend not in (_CHAT_SERVER, _TEXT_SERVER):
        return Plan(backend, arguments | ({"base_url": url} if url else {}), is_server=True)
    arguments["base_url"] = _endpoint(url, backend)
    if from_file:
        arguments.setdefault("header", {"Content-Type": "application/json"})
    if ("max_length" in given) != ("tokenizer" in given) and "tokenizer_backend" not in given:
        raise UserError(
            "to fit prompts to a server's window, model_args needs both max_length and tokenizer."
        )
    window = None
    if backend == _TEXT_SERVER:
        arguments.setdefault("tokenizer_backend", "huggingface" if "tokenizer" in given else None)
    elif given.keys() >= {"tokenizer", "max_length"}:
        window = str(arguments.pop("tokenizer")), int(given["max_length"])
    return Plan(backend, arguments, is_server=True, window=window)


def _split(url: str) -> Any:
    if not re.match(r"https?://[^/\[\]]|https?://\[[0-9a-f:]+\]", url, re.IGNORECASE):
        raise UserError("base_url must be an address, such as http://localhost:11434/v1.")
    return urlsplit(url)


def _endpoint(url: str, backend: str) -> str:
    """Servers print their address with `/v1` or with no path, and the harness wants all of it."""
    parts = _split(url)
    path = parts.path.rstrip("/") or "/v1"
    if not path.endswith("/completions"):
        path += "/chat/completions" if backend == _CHAT_SERVER else "/completions"
    return str(parts._replace(path=path).geturl())


def _key(seat: Seat) -> str:
    if not (variable := seat.api_key_env):
        given = seat.api_key.get_secret_value() if seat.api_key else seat.model_args.get("api_key")
        return str(given or "").strip()
    if not (key := os.environ.get(variable, "").strip()):
        # What does not look like a variable's name may be the key itself.
        shown = variable if _VARIABLE.fullmatch(variable) else "that it names"
        raise UserError(f"api_key_env: the environment variable {shown} is not set.")
    return key


def _parameters(kind: type) -> set[str]:
    constructors = [
        vars(base)["__init__"] for base in kind.__mro__[:-1] if "__init__" in vars(base)
    ]
    names = {name for init in constructors for name in parameters_of(init)}
    return names - {"self", "args", "kwargs"}
