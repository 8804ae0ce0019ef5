"""What a `blame` run leaves on disk: a sample log for each condition, and a list of them."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

from lm_eval_reasoning.contracts.record import Record
from lm_eval_reasoning.errors import NewerFormatError, UserError
from lm_eval_reasoning.files import atomic_path

BLAME_FORMAT = 1
_RUN_FILE = "run.json"
NUMBERS_FILE = "blame.json"


class Condition(NamedTuple):
    """What the reader is given: the best k of a pool, or with no k the whole pool."""

    pool: Literal["single", "gold", "retrieved"]
    k: int | None = None

    @property
    def name(self) -> str:
        return self.pool if self.k is None else f"{self.pool}_k{self.k}"


SINGLE, ALL_GOLD = Condition("single"), Condition("gold")


@dataclass
class BlameLog:
    # The task, the model, the settings and the time taken.
    run: dict[str, Any]
    # Every list holds the same questions in the same order.
    records: dict[Condition, list[Record]]


def write_lines(path: Path, rows: Iterable[Any]) -> None:
    with atomic_path(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(row, default=str) + "\n" for row in rows)


def write_json(path: Path, value: Mapping[str, Any]) -> None:
    with atomic_path(path) as scratch:
        text = json.dumps({"format": BLAME_FORMAT, **value}, indent=2, default=str)
        scratch.write_text(text + "\n", encoding="utf-8")


def save_samples(folder: Path, samples: Mapping[Condition, list[dict[str, Any]]]) -> None:
    # Until `save_run`, the folder holds no run, and so never a mixture of two.
    (folder / _RUN_FILE).unlink(missing_ok=True)
    for condition, rows in samples.items():
        write_lines(_samples_path(folder, condition), rows)


def save_run(folder: Path, conditions: Iterable[Condition], run: Mapping[str, Any]) -> None:
    write_json(folder / _RUN_FILE, {**run, "conditions": list(conditions)})


def read_log(folder: Path) -> BlameLog:
    if not (folder / _RUN_FILE).is_file():
        raise UserError(f"{folder} holds no finished run of blame. Run it without --report_only.")
    try:
        run = json.loads((folder / _RUN_FILE).read_bytes())
        if (found := run.pop("format")) > BLAME_FORMAT:
            raise NewerFormatError(folder, found, BLAME_FORMAT)
        conditions = [Condition(*saved) for saved in run.pop("conditions")]
        records = {c: _read_records(_samples_path(folder, c), run["rows"]) for c in conditions}
    except (json.JSONDecodeError, KeyError) as error:
        raise UserError(f"The logs in {folder} are damaged ({error}). Run blame again.") from None
    return BlameLog(run, records)


def _samples_path(folder: Path, condition: Condition) -> Path:
    return folder / "samples" / f"{condition.name}.jsonl"


def _read_records(path: Path, rows: int) -> list[Record]:
    records = [Record.from_log(json.loads(line)) for line in path.read_bytes().splitlines()]
    if len(records) != rows:
        raise UserError(f"{path} has {len(records)} of the run's {rows} rows. Run blame again.")
    return sorted(records, key=lambda record: record.doc_id)
