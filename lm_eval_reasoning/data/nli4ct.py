"""NLI4CT (Jullien, Valentino and Freitas, 2024): its statements and its trial reports."""

import json
import zipfile
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, model_validator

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
from lm_eval_reasoning.data.sources import Repository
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


def _spelt_as(names: Collection[str], written: str) -> str:
    for name in names:
        if field_name(name) == field_name(written):
            return name
    raise ValueError(f"'{written}' must be one of {', '.join(names)}")


def _one_of(names: Collection[str]) -> AfterValidator:
    return AfterValidator(lambda written: _spelt_as(names, written))


def _pair(value: Any) -> Any:
    return json.loads(value) if isinstance(value, str) and value.startswith("[") else value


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

    @model_validator(mode="after")
    def _reports_fit_the_type(self) -> Self:
        if self.type and (self.type == "Comparison") != bool(self.secondary_id):
            raise ValueError("field 'secondary_id': a Comparison needs one, and a Single has none")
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


def archived_statements(archive: Path, split: str) -> dict[str, Statement]:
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
        validate_row(Statement, dict(row) | {"id": key}, f"{path}, statement {key}")
        for key, row in pairs
    ]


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
    return statements


def read_reports(source: Path, trial_ids: Collection[str]) -> dict[str, Report]:
    """Those of the reports that a folder or the archive holds, each as `<trial id>.json`."""
    reports = {}
    for trial, place, text in _report_files(source, trial_ids):
        rows = [row for _, row in json_rows(place, text)]
        if len(rows) != 1:
            raise UserError(f"{place} must hold one report, as a JSON object.")
        reports[trial] = validate_row(Report, rows[0], str(place))
    return reports


def _report_files(source: Path, trial_ids: Collection[str]) -> Iterator[tuple[str, Path, str]]:
    if source.is_dir():
        paths = (path for path in source.glob("*.json") if path.stem in trial_ids)
        yield from ((path.stem, path, read_text(path)) for path in sorted(paths))
        return
    with zipfile.ZipFile(source) as zipped:
        for name in zipped.namelist():
            if (trial := Path(name).stem) in trial_ids:
                yield trial, source / name, zipped.read(name).decode()
