"""The records of RoMQA's files, and the part of each that stays in memory."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AfterValidator, AliasChoices, BeforeValidator, Field

from lm_eval_reasoning.contracts.record import Doc
from lm_eval_reasoning.data.json_stream import file_items
from lm_eval_reasoning.data.romqa.files import Setting
from lm_eval_reasoning.data.rows import Row, Text, field_name, validate_row
from lm_eval_reasoning.errors import UserError

# `prepare romqa` marks its records, so that no score on them passes for one on RoMQA.
type Origin = Literal["sampled", "rebuilt"]
ORIGINS: dict[Origin, str] = {
    "sampled": "not RoMQA: own sampled questions",
    "rebuilt": "rebuilt evidence",
}
# The paper's binary baselines read the best sentences that reach this score, or else the first.
_BASELINE_SCORE, _BASELINE_SENTENCES = 0.65, 10


def _whole(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


# A data frame may save the id 15 as 15.0.
Id = Annotated[Text, BeforeValidator(_whole), AfterValidator(str.strip)]
Direction = Annotated[Literal["subj", "obj"], BeforeValidator(lambda end: field_name(str(end)))]


class Entity(Row):
    text: str


# Not on every entity, since a file has millions of candidates.
Label = Annotated[Entity, BeforeValidator(lambda v: {"text": v} if isinstance(v, str) else v)]


class Constraint(Row):
    prop: Label
    other_ent: Label
    prop_dir: Direction
    truthy: bool


class Candidate(Entity):
    is_answer: bool | None = None


class RetrievedCandidate(Candidate):
    # Retrieved sentences, best first.
    dpr: list[str]
    dpr_score: list[float] | None = Field(
        None, validation_alias=AliasChoices("dpr_score", "dpr_scores")
    )


class GoldCandidate(Candidate):
    evidence: list[Label]


class Pool(NamedTuple):
    """The sentences of one candidate."""

    sentences: list[str]
    # The places of those that the paper's baselines read. None stands for all.
    for_baseline: list[int] | None = None


class Record(Row):
    id: Id
    cluster_id: Id
    question: Text
    constraints: list[Constraint] = Field([])
    complete_answer: list[Label] | None = None
    origin: Origin | None = None

    def pools(self) -> list[Pool]:
        return []

    def as_doc(self) -> Doc:
        """A label that the file withholds is None."""
        answers = self.complete_answer
        return {
            "id": self.id,
            "cluster_id": self.cluster_id,
            "question": self.question,
            "query": constraint_query(self.constraints),
            "answers": None if answers is None else list(dict.fromkeys(a.text for a in answers)),
            "origin": self.origin,
        }


class OpenRecord(Record):
    dpr: list[str]

    def as_doc(self) -> Doc:
        return super().as_doc() | {"sentences": self.dpr}


class CandidateRecord(Record):
    """All that scoring needs, which a file of any setting has."""

    candidates: Sequence[Candidate] = ()

    def as_doc(self) -> Doc:
        marks = [candidate.is_answer for candidate in self.candidates]
        return super().as_doc() | {
            "candidates": [candidate.text for candidate in self.candidates],
            "is_answer": None if None in marks else marks,
        }


class ClosedRecord(CandidateRecord):
    candidates: list[RetrievedCandidate]

    def pools(self) -> list[Pool]:
        return [Pool(candidate.dpr, _for_baseline(candidate)) for candidate in self.candidates]

    def as_doc(self) -> Doc:
        scored = all(len(c.dpr_score or ()) == len(c.dpr) for c in self.candidates)
        return super().as_doc() | {"has_scores": scored}


class GoldRecord(CandidateRecord):
    candidates: list[GoldCandidate]

    def pools(self) -> list[Pool]:
        return [Pool([span.text for span in candidate.evidence]) for candidate in self.candidates]


_MODELS: dict[Setting | None, type[Record]] = {
    None: CandidateRecord,
    "open": OpenRecord,
    "closed": ClosedRecord,
    "gold": GoldRecord,
}


def _for_baseline(candidate: RetrievedCandidate) -> list[int]:
    good = [n for n, score in enumerate(candidate.dpr_score or ()) if score >= _BASELINE_SCORE]
    return good[:_BASELINE_SENTENCES] or [0][: len(candidate.dpr)]


def constraint_query(constraints: Iterable[Constraint]) -> str:
    """The constraints as the paper's baselines write them."""
    clauses: dict[bool, list[str]] = {True: [], False: []}
    for constraint in constraints:
        words = [constraint.prop.text, constraint.other_ent.text]
        clauses[constraint.truthy].append(
            " ".join(words if constraint.prop_dir == "subj" else reversed(words))
        )
    denied = f" but not {' and not '.join(clauses[False])}" if clauses[False] else ""
    return " and ".join(clauses[True]) + denied


def read_records(path: Path, setting: Setting | None) -> Iterator[Record]:
    """One record at a time. With no setting, the evidence is left unread."""
    rows: dict[str, int] = {}
    for number, item in enumerate(file_items(path), 1):
        record = validate_row(_MODELS[setting], item, f"{path}, row {number}")
        if (earlier := rows.setdefault(record.id, number)) != number:
            raise UserError(f"{path}: rows {earlier} and {number} both have the id {record.id}.")
        yield record
    if not rows:
        raise UserError(f"{path} holds no rows.")
