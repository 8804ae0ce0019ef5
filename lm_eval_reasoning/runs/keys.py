"""Keep keys out of every text that a command prints or saves."""

import logging
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from urllib.parse import parse_qsl, urlsplit

Redact = Callable[[Any], Any]
# Replacing a shorter stand-in, such as `x`, would garble messages.
_SHORTEST = 4
# Stand-ins for local servers, such as `ollama`, are shorter.
_SHORTEST_IN_ENVIRONMENT = 12


def keys_in(values: Any, redact: Redact) -> Iterator[str]:
    """What `redact` would hide. An address also counts in parts, since errors quote parts."""
    for value in _differences(values, redact(values)):
        parts = [value, value.removeprefix("Bearer ")]
        if _is_address(value):
            address = urlsplit(value)
            query = [given for name, given in parse_qsl(address.query) if "version" not in name]
            parts += [address.password or address.username or "", address.query, *query]
        yield from (part for part in parts if len(part) >= _SHORTEST)


def keys_in_environment() -> list[str]:
    """A server that refuses one may quote it."""
    keys = (value for name, value in os.environ.items() if name.endswith("_API_KEY"))
    return [key for key in keys if len(key) >= _SHORTEST_IN_ENVIRONMENT]


def _differences(values: Any, safe: Any) -> Iterator[str]:
    if isinstance(values, dict | list) and values != safe:
        for key in values if isinstance(values, dict) else range(len(values)):
            yield from _differences(values[key], safe[key])
    elif isinstance(values, str) and values != safe:
        yield values


def without_keys(values: dict[str, Any], redact: Redact) -> dict[str, Any]:
    """What tells one model from another: a new key does not, but a new address does."""
    return {k: values[k] if _is_address(values[k]) else v for k, v in redact(values).items()}


def hidden(text: str, keys: Sequence[str]) -> str:
    return _pattern(keys).sub("<hidden>", text) if keys else text


@contextmanager
def hidden_in_logs(keys: Sequence[str]) -> Iterator[None]:
    """Libraries quote addresses and servers' answers when a call fails."""
    stock = logging.getLogRecordFactory()

    def make_record(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = stock(*args, **kwargs)
        try:
            text = logging.Formatter().format(record)
        except TypeError, ValueError:  # a malformed call, which logging reports by itself
            return record
        record.msg, record.args = hidden(text, keys), ()
        record.exc_info = record.exc_text = record.stack_info = None
        return record

    logging.setLogRecordFactory(make_record if keys else stock)
    try:
        yield
    finally:
        logging.setLogRecordFactory(stock)


def sealed(values: Any, keys: Sequence[str]) -> Any:
    """A copy that is safe to save, in which each key's place in `keys` stands for it."""
    places = {key: f"<key {place}>" for place, key in enumerate(keys)}
    return _replaced(values, places)


def unsealed(values: Any, keys: Sequence[str]) -> Any:
    return _replaced(values, {f"<key {place}>": key for place, key in enumerate(keys)})


def _replaced(values: Any, changes: dict[str, str]) -> Any:
    if isinstance(values, dict):
        return {name: _replaced(value, changes) for name, value in values.items()}
    if isinstance(values, list):
        return [_replaced(value, changes) for value in values]
    if isinstance(values, str) and changes:
        return _pattern(list(changes)).sub(lambda found: changes[found[0]], values)
    return values


def _pattern(texts: Sequence[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(re.escape, sorted(texts, key=len, reverse=True))))


def _is_address(value: Any) -> bool:
    return isinstance(value, str) and value.lower().startswith(("http://", "https://"))
