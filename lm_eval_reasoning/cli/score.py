"""`lm-eval-reasoning score`."""

import argparse
import json
import zipfile
from pathlib import Path

from lm_eval_reasoning.errors import UserError


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="lm-eval-reasoning score",
        description="Check a leaderboard submission, and print its official metrics as JSON.",
    )
    parser.add_argument("benchmark", type=str.lower, choices=("romqa", "nli4ct"))
    parser.add_argument(
        "--data",
        type=Path,
        required=True,
        help="the labelled split, such as gold/dev.json.bz2 or gold_test.json. For nli4ct, also "
        "the name of a public split: train, dev, practice or test",
    )
    parser.add_argument("--predictions", type=Path, required=True, help="the submission file")
    given = parser.parse_args(arguments)
    from lm_eval_reasoning.data.nli4ct import SPLITS
    from lm_eval_reasoning.runs.submission_scores import score_nli4ct, score_romqa

    predictions = _file("--predictions", given.predictions)
    if given.benchmark == "romqa":
        scores = score_romqa(_file("--data", given.data), predictions)
    elif str(given.data) in SPLITS and not given.data.is_file():
        scores = score_nli4ct(str(given.data), predictions)
    else:
        scores = score_nli4ct(_file("--data", given.data), predictions)
    print(json.dumps(scores, indent=2))


def _file(flag: str, given: Path) -> Path:
    if not (path := given.expanduser()).is_file():
        raise UserError(f"{flag} names {path}, which is no file. Check the path.")
    if zipfile.is_zipfile(path):
        raise UserError(f"{flag} names {path}, a zip archive. Unpack it, and name the JSON file.")
    return path
