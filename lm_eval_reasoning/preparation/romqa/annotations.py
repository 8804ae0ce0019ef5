"""Reading RoMQA's crowd annotations, whose entities are bare URIs."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any
from unicodedata import normalize

from pydantic import BeforeValidator

from lm_eval_reasoning.data.json_stream import file_items
from lm_eval_reasoning.data.romqa.records import Direction
from lm_eval_reasoning.data.rows import Row, Text, validate_row
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.preparation.romqa.identifiers import Constraint, Kind, Question, number_of

_STEMS = {"dev": "dev.unaligned", "train": "train.unaligned", "test": "test.unaligned.noanswer"}


def _uri(kind: Kind) -> BeforeValidator:
    def read(written: Any) -> int:
        if (number := number_of(str(written).strip(), kind)) is None:
            raise ValueError(f"it must be a Wikidata URI that ends in {kind} and a number")
        return number

    return BeforeValidator(read)


_Entity = Annotated[int, _uri("Q")]


class _Constraint(Row):
    prop: Annotated[int, _uri("P")]
    other_ent: _Entity
    prop_dir: Direction
    truthy: bool


class _Candidate(Row):
    uri: _Entity
    is_answer: bool | None = None


class _Annotation(Row):
    id: int | Text
    cluster_id: int | Text
    question: Text
    constraints: list[_Constraint]
    complete_answer: list[_Entity] | None = None
    candidates: list[_Candidate]


def annotation_files(folder: Path) -> dict[str, Path]:
    """The file of each split that the folder has."""
    files = {
        split: path
        for split, stem in _STEMS.items()
        for path in (folder / f"{stem}.json", folder / f"{stem}.json.bz2")
        if path.is_file()
    }
    if not files:
        names = ", ".join(f"{stem}.json.bz2" for stem in _STEMS.values())
        raise UserError(
            f"--annotations names {folder}, which is no folder with any of {names}. "
            "Leave it out to sample questions."
        )
    return files


def read_annotations(path: Path, split: str) -> Iterator[Question]:
    seen = set()
    for number, item in enumerate(file_items(path), 1):
        place = f"{path}, row {number}"
        row = validate_row(_Annotation, item, place)
        candidates = [(candidate.uri, candidate.is_answer) for candidate in row.candidates]
        labels = [row.complete_answer, *(mark for _, mark in candidates)]
        if split != "test" and None in labels:
            raise UserError(f"{place} needs complete_answer, and is_answer on every candidate.")
        if str(row.id) in seen:
            raise UserError(f"{place} repeats the id {row.id}.")
        seen.add(str(row.id))
        constraints = [
            Constraint(c.prop, c.other_ent, c.prop_dir, c.truthy) for c in row.constraints
        ]
        text = normalize("NFC", row.question)
        yield Question(row.id, row.cluster_id, text, constraints, row.complete_answer, candidates)
    if not seen:
        raise UserError(f"{path} holds no rows.")
