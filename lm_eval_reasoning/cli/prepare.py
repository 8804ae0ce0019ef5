"""`lm-eval-reasoning prepare`."""

import argparse
from pathlib import Path

from lm_eval_reasoning.cli.arguments import comma_separated
from lm_eval_reasoning.errors import UserError


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="lm-eval-reasoning prepare",
        description="Build question (qa) and masked-sentence (lm) files from raw data. "
        "Run a task on one with its data_file option.",
    )
    add = parser.add_argument
    add("dataset", type=str.lower, choices=("entailmentbank", "strategyqa"))
    add("--output_path", type=Path, required=True, help="the folder to write to")
    add("--raw_file", type=Path, help="your own raw rows (default: every public raw file)")
    add("--kinds", nargs="+", default=["qa,lm"], help="qa, lm or both. Only lm needs spaCy.")
    add("--seed", type=int, default=0)
    add("--distractors", type=int, default=1, help="the most wrong options in a row (default: 1)")
    add("--split", action="store_true", help="cut into 35%% test, 25%% dev and 40%% train")
    add("--spacy_model", default="en_core_web_sm", help="a name or a folder")
    given = parser.parse_args(arguments)
    kinds = {kind.strip().lower() for kind in comma_separated(given.kinds)}
    if not kinds or kinds - {"qa", "lm"}:
        raise UserError("--kinds takes qa, lm or qa,lm.")
    if given.distractors < 1:
        raise UserError("--distractors takes a number of wrong options, 1 or more.")
    from lm_eval_reasoning.preparation.files import Recipe, prepare
    from lm_eval_reasoning.preparation.raw import public_files

    if given.raw_file:
        raw = {given.raw_file.stem: given.raw_file.expanduser()}
    else:
        raw = public_files(given.dataset)
    recipe = Recipe(kinds, given.seed, given.distractors, given.split, given.spacy_model)
    for line in prepare(given.dataset, raw, given.output_path.expanduser(), recipe):
        print(line)
