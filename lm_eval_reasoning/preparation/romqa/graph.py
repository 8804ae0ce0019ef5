"""The graph: T-REx's facts between entities that Wikidata names, with their sentences."""

import json
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any

from tqdm import tqdm

from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.preparation.romqa.database import Database
from lm_eval_reasoning.preparation.romqa.identifiers import Constraint, Kind, Question, uri_of
from lm_eval_reasoning.preparation.romqa.trex import read_trex
from lm_eval_reasoning.preparation.romqa.wikidata import TABLES, read_wikidata

GRAPH_TABLES = """
CREATE TABLE docs (id INTEGER PRIMARY KEY, key BLOB UNIQUE, title, text, sentences);
CREATE TABLE spans (subj, prop, obj, start, end, doc);
CREATE TABLE ents (id INTEGER PRIMARY KEY, label, aliases, description);
CREATE TABLE props (id INTEGER PRIMARY KEY, label, aliases, description);
CREATE TABLE trips (subj, prop, obj, PRIMARY KEY (subj, prop, obj)) WITHOUT ROWID;
CREATE TABLE evidence (
    subj, prop, obj, doc, start, end, PRIMARY KEY (subj, prop, obj, doc, start, end)
) WITHOUT ROWID;
CREATE TABLE postings (word, shard, docs, repeats, PRIMARY KEY (shard, word));
CREATE TABLE shards (shard INTEGER PRIMARY KEY, docs, lengths);
"""
_LINK = """
BEGIN;
INSERT INTO evidence SELECT DISTINCT subj, prop, obj, doc, start, end FROM spans
    WHERE subj IN (SELECT id FROM ents) AND obj IN (SELECT id FROM ents)
    AND prop IN (SELECT id FROM props) ORDER BY 1, 2, 3, 4, 5, 6;
INSERT INTO trips SELECT DISTINCT subj, prop, obj FROM evidence;
CREATE INDEX trips_by_object ON trips (obj, prop, subj);
DELETE FROM docs WHERE id NOT IN (SELECT doc FROM evidence);
DROP TABLE spans;
"""
_NAME_SOURCES = ("wikidata", "annotations")
_REMEMBERED_NAMES = 100_000


def build_graph(graph: Database, trex: Path, wikidata: Path, asked: Iterable[Question]) -> None:
    """`asked` are annotated questions, whose entities need names even if they are in no fact."""
    if graph.progress("linked"):
        return
    graph.use("trex")
    read_trex(trex, graph)
    _forget_other_names(graph)
    if not graph.progress("wikidata"):
        read_wikidata(wikidata, _wanted(graph, asked), graph)
    with tqdm(desc="Joining facts to names", bar_format="{desc} [{elapsed}]"):
        graph.executescript(_LINK)
    if not graph.column("SELECT 1 FROM trips LIMIT 1"):
        raise UserError(
            f"{wikidata} names the subject, property and object of no T-REx triple. "
            "It must be a full dump, with English labels and with properties."
        )
    graph.use(*_NAME_SOURCES)
    graph.save("linked", True)


def _forget_other_names(graph: Database) -> None:
    """A dump shows itself cut off or wrong only at its end. Replacing it must not cost T-REx."""
    sources = [graph.inputs[name] for name in _NAME_SOURCES]
    if graph.progress("named from", sources) != sources:
        for table in TABLES.values():
            graph.execute(f"DELETE FROM {table}")
        graph.execute("DELETE FROM progress WHERE step IN ('wikidata', 'wikidata_place')")
    graph.save("named from", sources)


def _wanted(graph: Database, asked: Iterable[Question]) -> dict[str, set[int]]:
    entities, properties = set[int](), set[int]()
    facts = graph.execute("SELECT subj, prop, obj FROM spans")
    for subj, prop, obj in tqdm(facts, "Listing entities", unit=" facts", delay=2):
        entities.update((subj, obj))
        properties.add(prop)
    for question in asked:
        entities.update(question.answers or (), (entity for entity, _ in question.candidates))
        entities.update(constraint.other for constraint in question.constraints)
        properties.update(constraint.prop for constraint in question.constraints)
    return {"Q": entities, "P": properties}


class Names:
    """Entities and properties as RoMQA's records have them."""

    def __init__(self, graph: Database) -> None:
        self._graph = graph
        # Wikidata deletes and merges entities. Such a one keeps its id as its label.
        self.unknown: set[str] = set()
        self.of = lru_cache(_REMEMBERED_NAMES)(self._look_up)

    def _look_up(self, number: int, kind: Kind = "Q") -> dict[str, Any]:
        query = f"SELECT label, aliases, description FROM {TABLES[kind]} WHERE id = ?"
        if not (row := self._graph.execute(query, (number,)).fetchone()):
            row = f"{kind}{number}", "[]", ""
            self.unknown.add(row[0])
        uri = uri_of(number, kind)
        return {"uri": uri, "text": row[0], "aliases": json.loads(row[1]), "desc": row[2]}


def gold_evidence(
    graph: Database, constraints: Iterable[Constraint], entity: int
) -> list[dict[str, Any]]:
    """The sentences that state each constraint's fact about the entity, negated or not."""
    query = """SELECT doc, start, end, text FROM evidence JOIN docs ON doc = docs.id
        WHERE subj = ? AND prop = ? AND obj = ? ORDER BY doc, start, end"""
    spans: list[dict[str, Any]] = []
    for constraint in constraints:
        distinct: dict[str, dict[str, Any]] = {}
        for doc, start, end, text in graph.execute(query, constraint.fact_about(entity)):
            span = {"doc_id": doc, "start": start, "end": end, "text": text[start:end]}
            distinct.setdefault(span["text"], span)
        spans += distinct.values()
    return spans
