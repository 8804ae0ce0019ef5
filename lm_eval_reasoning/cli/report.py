"""`lm-eval-reasoning report`."""

import argparse
import sys
from pathlib import Path

_SHOWN_NOTES = 20


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="lm-eval-reasoning report",
        description="Write a leaderboard page, and tables in Markdown, CSV and LaTeX, into a "
        "folder of harness results.",
        epilog="Paired tests and the sample browser need runs with --log_samples.",
    )
    parser.add_argument("folder", type=Path, metavar="DIR", help="it is searched to any depth")
    root = parser.parse_args(arguments).folder.expanduser()
    from lm_eval_reasoning.plugin.secrets import redacted
    from lm_eval_reasoning.runs.report.build import WRITERS, write_report
    from lm_eval_reasoning.runs.report.tables import one_line

    report = write_report(root, redacted)
    folder = report.folder
    for path, text in folder.notes[:_SHOWN_NOTES]:
        print(one_line(f"{path}: {text}"), file=sys.stderr)
    if len(folder.notes) > _SHOWN_NOTES:
        print(f"The page lists {len(folder.notes) - _SHOWN_NOTES} more.", file=sys.stderr)
    if folder.unfinished:
        print(f"Cells of the grid with no result: {len(folder.unfinished)}", file=sys.stderr)
    print(f"Runs: {len(folder.runs)}. Leaderboards: {len(report.boards)}.")
    print(f"In {root}: {', '.join(WRITERS)}")
