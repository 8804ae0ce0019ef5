"""Inside a worker process: run one step, and turn whatever goes wrong into an answer."""

import os
import sys
import traceback
from functools import cached_property
from typing import Any, NamedTuple

from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.runs.grid.work import Context, Session
from lm_eval_reasoning.runs.keys import hidden, hidden_in_logs, keys_in_environment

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
        self._keys = (*context.keys, *keys_in_environment())

    @cached_property
    def _session(self) -> Session:
        return self._context.harness.session(self._context.output)

    def call(self, step: str, *arguments: Any) -> Reply:
        """`step` is a method of `Session`."""
        try:
            with hidden_in_logs(self._keys):
                return Reply(getattr(self._session, step)(*arguments))
        except UserError as error:
            return Reply(error=self._safe(str(error)))
        except (Exception, SystemExit) as error:
            is_outside = isinstance(error, OSError)
            if not is_outside:
                print(hidden(traceback.format_exc(), self._keys), file=sys.stderr)
            return Reply(error=self._safe(f"{type(error).__name__}: {error}"), spent=not is_outside)

    def _safe(self, message: str) -> str:
        text = hidden(message, self._keys)[:_LONGEST_ERROR]
        return text.encode(errors="replace").decode()
