"""Wikidata's entities and properties, which the build knows by their numbers."""

import re
from typing import Literal, NamedTuple

# An entity or a property.
type Kind = Literal["Q", "P"]
_PREFIXES = {"Q": "http://www.wikidata.org/entity/", "P": "http://www.wikidata.org/prop/direct/"}
_ID = re.compile(r"(?:.*/)?([QP])([0-9]{1,18})")


def number_of(uri: str | None, kind: Kind) -> int | None:
    """None for anything else, such as a date."""
    named = _ID.fullmatch(uri or "")
    return int(named[2]) if named and named[1] == kind else None


def uri_of(number: int, kind: Kind) -> str:
    return f"{_PREFIXES[kind]}{kind}{number}"


class Constraint(NamedTuple):
    prop: int
    other: int
    # "subj" if the answer is the fact's subject, and "obj" if it is the object.
    direction: str
    truthy: bool = True

    def fact_about(self, entity: int) -> tuple[int, int, int]:
        ends = (entity, self.other) if self.direction == "subj" else (self.other, entity)
        return ends[0], self.prop, ends[1]


class Question(NamedTuple):
    id: int | str
    cluster_id: int | str
    text: str
    constraints: list[Constraint]
    # None where the labels are withheld, as is each candidate's mark.
    answers: list[int] | None
    candidates: list[tuple[int, bool | None]]
