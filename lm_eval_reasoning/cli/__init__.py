"""The `lm-eval-reasoning` command. Subcommands import what they need late, so help is instant."""

import argparse
import io
import sys
from collections.abc import Sequence
from importlib import import_module

from lm_eval_reasoning import __version__
from lm_eval_reasoning.errors import UserError

# Each is a module here with `main(arguments)`.
SUBCOMMANDS = {
    "run": "evaluate a model: takes lm_eval's flags, and resumes",
    "data": "download tasks' data, or print its statistics",
    "rescore": "score saved generations again, with no model",
    "batch": "run a grid of models, tasks and seeds, here or on a cluster",
    "report": "write a leaderboard page and tables from a folder of results",
    "score": "compute the official RoMQA or NLI4CT metrics of a submission",
    "submission": "write a run's leaderboard submission file",
    "train": "fine-tune a baseline from a recipe",
    "blame": "split a retrieval system's loss between its retriever and its reader",
    "index": "build a corpus index for retrieval",
    "prepare": "build task files from raw sources",
}


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="lm-eval-reasoning",
        description="Reasoning benchmarks and retrieval models for lm-evaluation-harness.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in SUBCOMMANDS.items():
        subparsers.add_parser(name, help=summary, add_help=False)
    known, arguments = parser.parse_known_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a console may lack a name's letters
    try:
        return import_module(f"{__name__}.{known.command}").main(arguments) or 0
    except Exception as error:
        if not _is_for_the_user(error):
            raise
        print(f"lm-eval-reasoning: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("lm-eval-reasoning: interrupted", file=sys.stderr)
        return 130


def _is_for_the_user(error: Exception) -> bool:
    # The harness's API models look for their key at their first call, under any command.
    lacks_key = isinstance(error, ValueError) and str(error).startswith("API key not found")
    return lacks_key or isinstance(error, UserError | OSError)
