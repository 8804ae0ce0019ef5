"""Reading T-REx: Wikipedia abstracts, with the facts that their sentences state."""

import json
import logging
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import xxhash
from pydantic import Field, NonNegativeInt
from tqdm import tqdm

from lm_eval_reasoning.data.json_stream import file_items, json_items
from lm_eval_reasoning.data.rows import Row, validate_row
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.preparation.romqa.database import Database
from lm_eval_reasoning.preparation.romqa.identifiers import number_of

logger = logging.getLogger(__name__)

_ENDINGS = (".json", ".jsonl", ".json.bz2", ".json.gz")


class _Node(Row):
    uri: str | None = None


class _Triple(Row):
    subject: _Node
    predicate: _Node
    object: _Node
    sentence_id: int | None = None


class _Document(Row):
    docid: str
    title: str = ""
    text: str
    sentences_boundaries: list[tuple[NonNegativeInt, NonNegativeInt]]
    triples: list[_Triple] = Field([])


def trex_files(source: Path) -> list[Path]:
    """The archive or single file itself, or the files of a folder."""
    if not source.is_dir():
        return [source]
    files = sorted(path for path in source.rglob("*") if _is_data(path.name))
    if not files:
        raise UserError(f"--trex names {source}, which holds no JSON file.")
    return files


def _is_data(name: str) -> bool:
    return name.lower().endswith(_ENDINGS) and not name.startswith(".")


def _parts(source: Path) -> list[tuple[str, Iterator[Any]]]:
    if source.is_dir() or not zipfile.is_zipfile(source):
        if source.suffix.lower() == ".zip":
            raise UserError(f"{source} is no whole zip file. Download it again.")
        return [(str(path), file_items(path)) for path in trex_files(source)]
    with _opened_zip(source) as zipped:
        names = sorted(name for name in zipped.namelist() if _is_data(Path(name).name))
    return [(f"{source}, {name}", _member_items(source, name)) for name in names]


def _member_items(archive: Path, name: str) -> Iterator[Any]:
    with _opened_zip(archive) as zipped, zipped.open(name) as member:
        yield from json_items(member, f"{archive}, {name}")


@contextmanager
def _opened_zip(archive: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(archive) as zipped:
            yield zipped
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise UserError(f"{archive} is damaged: {error}. Download it again.") from None
    except RuntimeError as error:  # a password, or Deflate64, which Windows uses for large files
        raise UserError(f"Cannot read {archive}: {error}. Unpack it and name the folder.") from None


def read_trex(source: Path, graph: Database) -> None:
    """Fill `docs` and `spans`, a file at a time."""
    parts, done = _parts(source), graph.progress("trex", 0)
    bar = tqdm(parts[done:], "Reading T-REx", total=len(parts), initial=done, unit=" files")
    for count, (name, items) in enumerate(bar, done + 1):
        faulty = []
        for number, item in enumerate(items, 1):
            if _add(validate_row(_Document, item, f"{name}, document {number}"), graph):
                faulty.append(number)
        if faulty:
            logger.warning(
                "%s, document %d, field 'sentences_boundaries': a triple's sentence is not in the "
                "text. Such triples are left out of %d documents of this file.",
                name,
                faulty[0],
                len(faulty),
            )
        graph.save("trex", count)
    if not graph.column("SELECT 1 FROM spans LIMIT 1"):
        raise UserError(f"{source} has no triple between Wikidata entities. Is it T-REx?")


def _add(document: _Document, graph: Database) -> bool:
    """Whether a fact was left out because the text lacks its sentence."""
    spans, lost = set(), False
    sentences = {
        place: (start, end)
        for place, (start, end) in enumerate(document.sentences_boundaries)
        if start < min(end, len(document.text))
    }
    for triple in document.triples:
        fact = (
            number_of(triple.subject.uri, "Q"),
            number_of(triple.predicate.uri, "P"),
            number_of(triple.object.uri, "Q"),
        )
        if None in fact or triple.sentence_id is None:
            continue
        if span := sentences.get(triple.sentence_id):
            spans.add((*fact, *span))
        else:
            lost = True
    if not spans:
        return lost
    # Documents repeat. One with another text is kept apart, since its offsets differ.
    key = xxhash.xxh3_128_digest(f"{document.docid}\n{document.text}".encode())
    graph.execute(
        "INSERT OR IGNORE INTO docs (key, title, text, sentences) VALUES (?, ?, ?, ?)",
        (key, document.title, document.text, json.dumps([*sentences.values()])),
    )
    (doc,) = graph.column("SELECT id FROM docs WHERE key = ?", key)
    graph.executemany("INSERT INTO spans VALUES (?, ?, ?, ?, ?, ?)", [(*s, doc) for s in spans])
    return lost
