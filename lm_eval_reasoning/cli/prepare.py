"""`lm-eval-reasoning prepare`."""

import argparse
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.plugin.config import comma_separated

_SETTINGS = ("gold", "open", "closed")  # quickest first


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="lm-eval-reasoning prepare",
        description="Build task files from raw data. `prepare DATASET --help` lists its flags.",
        epilog="For romqa, the same command resumes a build that was interrupted.",
    )
    datasets = ("entailmentbank", "strategyqa", "romqa")
    parser.add_argument("dataset", type=str.lower, choices=datasets)
    parser.add_argument("--output_path", type=_path, required=True, help="the folder to write to")
    # Flags may come before the dataset's name, which argparse's subcommands would not allow.
    is_romqa = any(
        word.lower() == "romqa" and not re.fullmatch(r"--\w+", before)
        for before, word in pairwise(["", *arguments])
    )
    (_add_romqa_flags if is_romqa else _add_statement_flags)(parser)
    given = parser.parse_args(arguments)
    if is_romqa != (given.dataset == "romqa"):
        parser.error("name the dataset first")
    for line in (_romqa if is_romqa else _statements)(given):
        print(line, flush=True)


def _path(text: str) -> Path:
    return Path(text).expanduser()


def _add_statement_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--raw_file", type=_path, help="your own raw rows (default: every public raw file)")
    add("--kinds", nargs="+", default=["qa,lm"], help="qa, lm or both. Only lm needs spaCy.")
    add("--seed", type=int, default=0)
    add("--distractors", type=int, default=1, help="the most wrong options in a row (default: 1)")
    add("--split", action="store_true", help="cut into 35%% test, 25%% dev and 40%% train")
    add("--spacy_model", default="en_core_web_sm", help="a name or a folder")


def _statements(given: argparse.Namespace) -> Iterator[str]:
    kinds = {kind.strip().lower() for kind in comma_separated(given.kinds)}
    if not kinds or kinds - {"qa", "lm"}:
        raise UserError("--kinds takes qa, lm or qa,lm.")
    if given.distractors < 1:
        raise UserError("--distractors takes a number of wrong options, 1 or more.")
    from lm_eval_reasoning.preparation.files import Recipe, prepare
    from lm_eval_reasoning.preparation.raw import public_files

    raw = {given.raw_file.stem: given.raw_file} if given.raw_file else public_files(given.dataset)
    recipe = Recipe(kinds, given.seed, given.distractors, given.split, given.spacy_model)
    return prepare(given.dataset, raw, given.output_path, recipe)


def _add_romqa_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--trex", type=_path, required=True, help="T-REx: its zip, a folder or one JSON file")
    add("--wikidata", type=_path, required=True, help="a JSON dump: plain, .bz2 or .gz")
    add("--annotations", type=_path, help="the folder of RoMQA's (default: sample our own)")
    add("--settings", nargs="+", default=list(_SETTINGS), help="open, closed, gold (default: all)")
    add("--clusters", type=int, default=4000, help="how many to sample (default: 4000)")
    add("--seed", type=int, default=0, help="for sampling")
    add("--retriever", help="the model that ranks sentences (default: the paper's DPR)")
    add("--passage_encoder", help="its passage side, where that is another model")
    add("--spacy_model", help="split sentences with spaCy (default: T-REx's own boundaries)")
    add("--device", help="for the retriever (default: a GPU, if there is one)")
    add("--graph", type=_path, help="the graph.sqlite of another build from the same sources")


def _romqa(given: argparse.Namespace) -> Iterator[str]:
    settings = {setting.strip().lower() for setting in comma_separated(given.settings)}
    if not settings or settings - {*_SETTINGS}:
        raise UserError("--settings takes any of open, closed and gold.")
    if given.clusters < 3:
        raise UserError("--clusters must be 3 or more, since each split needs one.")
    from lm_eval_reasoning.preparation.romqa.build import Build, prepare_romqa

    flags = {name: value for name, value in vars(given).items() if name != "dataset"}
    flags["settings"] = [setting for setting in _SETTINGS if setting in settings]
    return prepare_romqa(Build(**flags))
