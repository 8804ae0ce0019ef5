"""Finding and reading the run that `rescore` is given."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from lm_eval_reasoning.errors import UserError

DEFAULT_FOLDER = "rescored"
# The harness puts one time in the names of a run's results and of its sample logs.
_TIME = r"\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d(?:\.\d+)?"
_RESULTS_NAME = re.compile(rf".*_({_TIME})\.json")
SAMPLES_NAME = re.compile(rf"samples_(.+)_({_TIME})\.jsonl")


class Line(NamedTuple):
    """One document's row of a sample log, not yet parsed."""

    place: str
    text: bytes


@dataclass(frozen=True)
class SavedTask:
    name: str
    # As in a results file's `configs`.
    config: dict[str, Any]
    lines: Callable[[], Iterator[Line]]
    # How many documents the run says that it scored.
    size: int


@dataclass(frozen=True)
class SavedRun:
    path: Path
    results: dict[str, Any]
    tasks: list[SavedTask]
    # The run's tasks that are not ours to score.
    foreign: list[str]


def find_results(path: Path) -> tuple[Path, str | None]:
    """The results file that a path stands for, and the one task meant if it is a sample log."""
    if not path.exists():
        raise UserError(f"There is no {path}. Name a run's --output_path or its results file.")
    if path.is_dir():
        found = [
            file for file in original_files(path, "*.json") if _RESULTS_NAME.fullmatch(file.name)
        ]
        return _only(found, f"{path} holds"), None
    if log := SAMPLES_NAME.fullmatch(path.name):
        return _only(sorted(path.parent.glob(f"*_{log[2]}.json")), f"Beside {path} is"), log[1]
    return path, None


def original_files(folder: Path, pattern: str) -> Iterator[Path]:
    """Not rescored ones, nor those of the unfinished cell that a killed grid leaves hidden."""
    for file in sorted(folder.rglob(pattern)):
        inner = file.relative_to(folder).parent.parts
        if not any(name == DEFAULT_FOLDER or name.startswith(".") for name in inner):
            yield file


def _only(found: list[Path], where: str) -> Path:
    if not found:
        raise UserError(
            f"{where} no results file, which says how each task was set up. "
            "The harness names it results_TIME.json."
        )
    if len(found) > 1:
        listed = "".join(f"\n  {file}" for file in found)
        raise UserError(f"{where} more than one run. Name one of these files:{listed}")
    return found[0]


def read_results(path: Path) -> dict[str, Any]:
    try:
        results = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is no results file, since it is not JSON: {error}.") from None
    if not isinstance(results, dict) or not isinstance(
        results.get("configs", results.get("cache")), dict
    ):
        raise UserError(
            f"{path} is no results file of lm-eval, nor one of the Llemma fork with generations."
        )
    return results


def harness_run(path: Path, results: dict[str, Any]) -> SavedRun:
    tasks, foreign = [], []
    for name, config in results["configs"].items():
        if "options" in config.get("metadata", {}) and "class" in config["metadata"]:
            size = results.get("n-samples", {}).get(name, {}).get("effective", 0)
            tasks.append(SavedTask(name, config, partial(_log_lines, path, name), size))
        else:
            foreign.append(name)
    return SavedRun(path, results, tasks, foreign)


def _log_lines(results: Path, task: str) -> Iterator[Line]:
    if not (named := _RESULTS_NAME.fullmatch(results.name)):
        raise UserError(
            f"{results} was renamed, and its sample logs are found by the time in its name. "
            "Name it results_TIME.json again, with the TIME of samples_TASK_TIME.jsonl."
        )
    path = results.parent / f"samples_{task}_{named[1]}.jsonl"
    # A name with a slash in it would also lead the output out of its folder.
    if path.parent != results.parent or not path.is_file():
        raise UserError(
            f"There is no sample log {path}. A run writes it with --log_samples or --predict_only."
        )
    with path.open("rb") as file:
        for number, text in enumerate(file, 1):
            if not text.isspace():
                yield Line(f"{path}, line {number}", text)
