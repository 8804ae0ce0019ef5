"""Inside a worker process: run one step, and turn whatever goes wrong into an answer."""

import logging
import os
import sys
import traceback
from functools import cached_property
from typing import Any, NamedTuple

from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.runs.grid.keys import hidden
from lm_eval_reasoning.runs.grid.work import Context, Session

_LONGEST_ERROR = 2000


class Reply(NamedTuple):
    value: Any = None
    error: str | None = None
    # Whether the worker must be replaced. A fault inside a model may leave its device unusable.
    spent: bool = False


class Worker:
    def __init__(self, context: Context) -> None:
        self._context = context
        os.chdir(context.working_folder)
        if context.keys:
            _hide_in_logs(context.keys)

    @cached_property
    def _session(self) -> Session:
        return self._context.harness.session(self._context.output)

    def call(self, step: str, *arguments: Any) -> Reply:
        """`step` is a method of `Session`."""
        try:
            return Reply(getattr(self._session, step)(*arguments))
        except UserError as error:
            return Reply(error=self._safe(str(error)))
        except (Exception, SystemExit) as error:
            is_outside = isinstance(error, OSError)
            if not is_outside:
                print(hidden(traceback.format_exc(), self._context.keys), file=sys.stderr)
            return Reply(error=self._safe(f"{type(error).__name__}: {error}"), spent=not is_outside)

    def _safe(self, message: str) -> str:
        text = hidden(message, self._context.keys)[:_LONGEST_ERROR]
        return text.encode(errors="replace").decode()


def _hide_in_logs(keys: tuple[str, ...]) -> None:
    """Libraries quote addresses and servers' answers when a call fails."""
    stock = logging.getLogRecordFactory()

    def make_record(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = stock(*args, **kwargs)
        try:
            text = logging.Formatter().format(record)
        except (TypeError, ValueError):  # a malformed call, which logging reports by itself
            return record
        record.msg, record.args = hidden(text, keys), ()
        record.exc_info = record.exc_text = record.stack_info = None
        return record

    logging.setLogRecordFactory(make_record)
