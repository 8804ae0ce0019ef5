"""`lm-eval-reasoning submission`."""

import argparse
from pathlib import Path

from lm_eval_reasoning.plugin.config import comma_separated


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="lm-eval-reasoning submission",
        description="Write the leaderboard submission of each RoMQA or NLI4CT task of a run.",
    )
    parser.add_argument("path", type=Path, help="a run's --output_path, results file or sample log")
    parser.add_argument(
        "--output_path",
        type=Path,
        help="a .json file, or a folder (default: submission_TASK.json beside the log)",
    )
    parser.add_argument("--tasks", nargs="+", default=[], help="only these tasks of the run")
    given = parser.parse_args(arguments)
    from lm_eval_reasoning.runs.submission import write_submissions

    target = given.output_path and given.output_path.expanduser()
    tasks = comma_separated(given.tasks)
    for path, entries in write_submissions(given.path.expanduser(), tasks, target):
        print(f"Saved {path}: {len(entries):,} predictions")
