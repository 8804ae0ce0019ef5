"""The harness's own `run` command, with a quick start and a generation store."""

import logging
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from io import StringIO
from pathlib import Path
from typing import Any
from unittest.mock import patch

from lm_eval_reasoning.contracts.run import run_with
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.plugin.launch import ensure_registered
from lm_eval_reasoning.plugin.model_checks import (
    check_model_files,
    check_model_names,
    naming_unknown_arguments,
)
from lm_eval_reasoning.plugin.secrets import redacted, redacted_results
from lm_eval_reasoning.plugin.tracker import make_strict
from lm_eval_reasoning.runs.keys import hidden, hidden_in_logs, keys_in, keys_in_environment

STORE_NAME = "generations.sqlite"


def run_harness(flags: Namespace) -> None:
    ensure_registered()
    from lm_eval.utils import setup_logging

    setup_logging()
    config = _read_config(flags)
    if not config.tasks:
        raise UserError("Name the tasks to run, such as --tasks entailmentbank_qa.")
    check_model_files(config.model, config.model_args)
    check_model_names(config.model, config.model_args)
    with (
        naming_unknown_arguments(config.model, config.model_args),
        _naming_failed_calls([*keys_in(config.model_args, redacted), *keys_in_environment()]),
        patch("lm_eval.simple_evaluate", _evaluate),
    ):
        flags.func(flags)


def _evaluate(**settings: Any) -> Any:
    """Under `lm_eval`, a run with nothing of ours saves its keys and survives a failed write."""
    from lm_eval import evaluator

    from lm_eval_reasoning.engines.store import Store

    tracker, store = settings["evaluation_tracker"], None
    make_strict(tracker)
    if tracker.output_path:
        output = Path(tracker.output_path)
        store = Store((output.parent if output.suffix == ".json" else output) / STORE_NAME).path
    with run_with(store=store):
        results = evaluator.simple_evaluate(**settings)
    return results and redacted_results(results)


@contextmanager
def _naming_failed_calls(keys: list[str]) -> Iterator[None]:
    """On upstream tasks the harness calls a server itself, and its errors quote the address."""
    try:
        with hidden_in_logs(keys):
            yield
    except Exception as error:
        library = type(error).__module__.partition(".")[0]
        if library not in ("requests", "aiohttp") and not isinstance(error, TimeoutError):
            raise
        cause = hidden(f"{type(error).__name__}: {error}", keys)
        raise UserError(f"A call to a server failed. {cause}") from None


def _read_config(flags: Namespace) -> Any:
    from lm_eval.config.evaluate_config import EvaluatorConfig

    try:
        # The harness reads the flags again, and prints what there is to say then.
        with redirect_stdout(StringIO()), _quiet():
            return EvaluatorConfig.from_cli(flags)
    except (ValueError, TypeError, FileNotFoundError) as error:
        raise UserError(str(error)) from None


@contextmanager
def _quiet() -> Iterator[None]:
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)
