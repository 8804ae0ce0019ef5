"""NLI4CT (Jullien, Valentino and Freitas, 2024): its statements and its trial reports."""

import json
import re
import zipfile
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, field_validator, model_validator

from lm_eval_reasoning.data.rows import (
    JSON_START,
    Row,
    Text,
    field_name,
    json_rows,
    read_rows,
    read_text,
    validate_row,
)
from lm_eval_reasoning.data.sources import Repository, Source, fetch
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.scorers.nli4ct import LABELS
from lm_eval_reasoning.scorers.nli4ct.metrics import ALTERING, INTERVENTIONS

_REPOSITORY = Repository(
    "ai-systems/Task-2-SemEval-2024", "7f32fa6c7db43e577f22e9fc6c28eef1cc6d223e"
)
# It holds train.json, dev.json and the reports of every split.
ARCHIVE = _REPOSITORY.file(
    "training_data.zip", "ed3d9819cfebd2d1d5d70fd786323c904b341470f8dc173af39946f70a0e5b9f"
)
CONTRAST_SPLITS = {
    "practice": _REPOSITORY.file(
        "gold_practice_test.json",
        "557583292755b76caed8229f2cfbe15c316cca3805aff7bbff72902de4859785",
    ),
    "test": _REPOSITORY.file(
        "gold_test.json", "fd2360a8a2077e9fc56e6c5e8128d698d05e0be9492682578b0768f0a222ed93"
    ),
}
SECTIONS = ("Intervention", "Eligibility", "Results", "Adverse Events")
SPLITS = ("train", "dev", *CONTRAST_SPLITS)
_PAIR = re.compile(r"""[\[(]\s*["'](\w+)["'],?\s*["']([^"']+)["']\s*[\])]""")


def _spelt_as(names: Collection[str], written: str) -> str:
    for name in names:
        if field_name(name) == field_name(written):
            return name
    raise ValueError(f"'{written}' must be one of {', '.join(names)}")


def _one_of(names: Collection[str]) -> AfterValidator:
    return AfterValidator(lambda written: _spelt_as(names, written))


def _pair(value: Any) -> Any:
    """A table's cell holds the pair as JSON, or as Python prints it."""
    if not isinstance(value, str):
        return value
    if not (pair := _PAIR.fullmatch(value.strip())):
        raise ValueError('write the kind and the control item\'s id, as in ["Altering", "id"]')
    return pair.groups()


Id = Annotated[Text, AfterValidator(str.strip)]
CausalType = tuple[Annotated[str, _one_of(("Preserving", ALTERING))], Id]


class Statement(Row):
    id: Id
    section_id: Annotated[str, _one_of(SECTIONS)]
    primary_id: Id
    statement: Text
    type: Annotated[str, _one_of(("Single", "Comparison"))] | None = None
    secondary_id: Id | None = None
    label: Annotated[str, _one_of(LABELS)] | None = None
    intervention: Annotated[str, _one_of(INTERVENTIONS)] | None = None
    causal_type: Annotated[CausalType, BeforeValidator(_pair)] | None = None

    @field_validator("type", "secondary_id", "label", "intervention", "causal_type", mode="before")
    @classmethod
    def _blank_is_absent(cls, value: Any) -> Any:
        return None if isinstance(value, str) and not value.strip() else value

    @model_validator(mode="after")
    def _fields_agree(self) -> Self:
        if self.intervention and not self.causal_type:
            # It would be scored as a control item.
            raise ValueError("field 'causal_type': a statement with an intervention needs one")
        if self.type and (self.type == "Comparison") != bool(self.secondary_id):
            raise ValueError("field 'secondary_id': a Comparison needs one, and a Single has none")
        if not (self.type or self.secondary_id) and "secondary trial" in self.statement.lower():
            raise ValueError(
                "field 'secondary_id': the statement speaks of a secondary trial. Name that "
                "trial, or give the type Single"
            )
        return self


class Report(Row):
    """Each section's lines. Some real ones are blank."""

    intervention: list[str] | None = None
    eligibility: list[str] | None = None
    results: list[str] | None = None
    adverse_events: list[str] | None = None


def read_statements(path: Path) -> dict[str, Statement]:
    """The organisers' object of statements by id, or rows that each have an `id`."""
    text = read_text(path)
    return _checked(_by_id(path, text) or read_rows(path, Statement), path)


def public_statements(split: str, get: Callable[[Source], Path] = fetch) -> dict[str, Statement]:
    if split in CONTRAST_SPLITS:
        return read_statements(get(CONTRAST_SPLITS[split]))
    archive = get(ARCHIVE)
    with zipfile.ZipFile(archive) as zipped:
        text = zipped.read(f"{split}.json").decode()
    return _checked(_by_id(archive, text), archive)


def _by_id(path: Path, text: str) -> list[Statement]:
    """Empty if the text is not one object of objects."""
    objects = [row for _, row in json_rows(path, text)] if JSON_START.match(text) else []
    if len(objects) != 1 or not isinstance(objects[0], dict):
        return []
    if not all(isinstance(row, dict) for row in objects[0].values()):
        return []
    # As pairs, since a dictionary would hide an id that is given twice.
    pairs = json.loads(text, object_pairs_hook=list) if text.lstrip().startswith("{") else []
    return [
        validate_row(Statement, _with_id(dict(row), key), f"{path}, statement {key}")
        for key, row in pairs
    ]


def _with_id(row: dict[str, Any], key: str) -> dict[str, Any]:
    """A data frame keys its rows by their numbers, and keeps the id as a field."""
    return row if "id" in map(field_name, row) else row | {"id": key}


def _checked(rows: list[Statement], path: Path) -> dict[str, Statement]:
    statements: dict[str, Statement] = {}
    for row in rows:
        if statements.setdefault(row.id, row) is not row:
            raise UserError(f"{path} has two statements with the id {row.id}. Remove one.")
    for row in rows:
        if row.causal_type:
            control = statements.get(row.causal_type[1])
            if control is None or control.causal_type:
                raise UserError(
                    f"{path}, statement {row.id}, field 'causal_type': {row.causal_type[1]} is no "
                    "control item of this file. Add it, or remove the statement."
                )
            if row.label and not control.label:
                raise UserError(
                    f"{path}, statement {row.id} has a label, so its control item {control.id} "
                    "needs one too."
                )
    return statements


def read_reports(source: Path, trial_ids: Collection[str]) -> dict[str, tuple[Path, Report]]:
    """Those of the reports that a folder or the archive holds, each as `<trial id>.json`.

    They are keyed by the id in upper case.
    """
    reports: dict[str, tuple[Path, Report]] = {}
    for place, text in _report_files(source, {trial.upper() for trial in trial_ids}):
        if twin := reports.get(place.stem.upper()):
            raise UserError(f"{twin[0]} and {place} are reports of one trial. Remove one.")
        rows = [row for _, row in json_rows(place, text)]
        if len(rows) != 1:
            raise UserError(f"{place} must hold one report, as a JSON object.")
        reports[place.stem.upper()] = place, validate_row(Report, rows[0], str(place))
    return reports


def _report_files(source: Path, trial_ids: Collection[str]) -> Iterator[tuple[Path, str]]:
    if source.is_dir():
        paths = (path for path in source.glob("*.json") if path.stem.upper() in trial_ids)
        yield from ((path, read_text(path)) for path in sorted(paths))
        return
    with zipfile.ZipFile(source) as zipped:
        for name in zipped.namelist():
            if Path(name).stem in trial_ids:
                yield source / name, zipped.read(name).decode()
