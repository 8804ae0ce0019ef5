"""Settings of the whole run, which the harness hands to neither tasks nor models."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Run:
    # None outside `simple_evaluate`, where torch's seed stands in.
    seed: int | None = None
    # The generation store of every model that names none of its own.
    store: Path | None = None
    predict_only: bool = False
    # The flag --gen_kwargs, which wins over every other source of generation settings.
    gen_kwargs: dict[str, Any] = field(default_factory=dict)


_current: ContextVar[Run | None] = ContextVar("run", default=None)


def current_run() -> Run:
    return _current.get() or Run()


@contextmanager
def run_with(**settings: Any) -> Iterator[None]:
    token = _current.set(replace(current_run(), **settings))
    try:
        yield
    finally:
        _current.reset(token)
