"""`lm-eval-reasoning score`."""

import argparse
import json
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
        help="the labelled split, such as gold/dev.json.bz2 or gold_test.json",
    )
    parser.add_argument("--predictions", type=Path, required=True, help="the submission file")
    given = parser.parse_args(arguments)
    data, predictions = given.data.expanduser(), given.predictions.expanduser()
    for flag, path in {"--data": data, "--predictions": predictions}.items():
        if not path.is_file():
            raise UserError(f"{flag} names {path}, which is no file. Check the path.")
    from lm_eval_reasoning.runs.submission_scores import score_nli4ct, score_romqa

    score = score_romqa if given.benchmark == "romqa" else score_nli4ct
    print(json.dumps(score(data, predictions), indent=2))
