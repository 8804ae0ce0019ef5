"""`lm-eval-reasoning rescore`."""

import argparse
from pathlib import Path

from lm_eval_reasoning.cli.arguments import json_object
from lm_eval_reasoning.plugin.config import comma_separated


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="lm-eval-reasoning rescore",
        description="Score saved generations again, with no model. The input is never changed.",
        epilog="If it is interrupted, the same command resumes.",
    )
    parser.add_argument(
        "path",
        type=Path,
        help="a run's --output_path, results file or sample log, or a Llemma fork's results file",
    )
    parser.add_argument(
        "--output_path", type=Path, help="the folder for the new files (default: rescored/ there)"
    )
    parser.add_argument("--tasks", nargs="+", default=[], help="tasks, groups or wildcards")
    parser.add_argument("--metadata", type=json_object, default={}, help="scoring options, as JSON")
    parser.add_argument("--limit", type=_count, help="score the first N documents of each task")
    parser.add_argument("--workers", type=_count, help="processes (default: one a core)")
    parser.add_argument("--include_path", help="the folder of your own task files, if any ran")
    parser.add_argument(
        "--confirm_run_unsafe_code",
        action="store_true",
        help="allow the programs that the model wrote to run, in a sandbox",
    )
    given = vars(parser.parse_args(arguments))
    from lm_eval_reasoning.plugin.launch import task_manager

    index = task_manager([], include_path=given.pop("include_path")).task_index
    from lm_eval.utils import make_table

    from lm_eval_reasoning.plugin.secrets import redacted
    from lm_eval_reasoning.runs.rescore.scoring import Rescoring, rescore

    given["tasks"] = comma_separated(given["tasks"])
    path, results = rescore(Rescoring(**given), index, redacted)
    print(make_table(results))
    if "groups" in results:
        print(make_table(results, "groups"))
    print(f"Saved {path}")


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError("give a whole number, at least 1")
    return int(text)
