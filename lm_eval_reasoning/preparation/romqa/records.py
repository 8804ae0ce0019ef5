"""A question as a record of each setting."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from lm_eval_reasoning.data.romqa import Setting
from lm_eval_reasoning.data.romqa.records import Origin
from lm_eval_reasoning.preparation.romqa.database import Database
from lm_eval_reasoning.preparation.romqa.graph import Names, gold_evidence
from lm_eval_reasoning.preparation.romqa.identifiers import Question

if TYPE_CHECKING:
    from lm_eval_reasoning.preparation.romqa.sentences import SentenceSearch

Record = dict[str, Any]


class Records:
    def __init__(self, graph: Database, search: SentenceSearch | None, origin: Origin) -> None:
        """Only the gold setting does without a search."""
        self._graph, self._search, self._origin = graph, search, origin
        self.names = Names(graph)

    def labelled(self, question: Question) -> Record:
        """The record with no evidence. It has labels where the question does."""
        name = self.names.of
        record: Record = {
            "id": question.id,
            "cluster_id": question.cluster_id,
            "origin": self._origin,
            "question": question.text,
            "constraints": [
                {
                    "prop": name(prop, "P"),
                    "other_ent": name(other),
                    "prop_dir": end,
                    "truthy": holds,
                }
                for prop, other, end, holds in question.constraints
            ],
            "candidates": [
                name(entity) | ({} if mark is None else {"is_answer": mark})
                for entity, mark in question.candidates
            ],
        }
        if question.answers is not None:
            record["complete_answer"] = list(map(name, question.answers))
        return record

    def with_evidence(self, setting: Setting, questions: Sequence[Question]) -> list[Record]:
        records = list(map(self.labelled, questions))
        if setting == "gold":
            for question, record in zip(questions, records, strict=True):
                for (entity, _), own in zip(question.candidates, record["candidates"], strict=True):
                    own["evidence"] = gold_evidence(self._graph, question.constraints, entity)
            return records
        assert self._search is not None
        if setting == "open":
            holders, asks = records, [(r["question"], r["question"]) for r in records]
        else:
            holders = [candidate for record in records for candidate in record["candidates"]]
            asks = [(c["text"], r["question"]) for r in records for c in r["candidates"]]
        for holder, found in zip(holders, self._search.find(asks), strict=True):
            holder.update(found)
        return records
