"""A file's questions in memory, with their candidates' sentences on disk."""

import json
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock
from pydantic_core import from_json, to_json

from lm_eval_reasoning.contracts.record import Doc
from lm_eval_reasoning.data.romqa.files import Setting, atomic_path_under_lock
from lm_eval_reasoning.data.romqa.records import Pool, read_records
from lm_eval_reasoning.data.sources import cache_folder, file_hash
from lm_eval_reasoning.errors import UserError

CACHE_FORMAT = 1
# A smaller file is read in a moment, so it is not worth a place in the cache.
MIN_CACHED_BYTES = 2**20


class Split(NamedTuple):
    docs: list[Doc]
    # The sentences of each candidate of the question at a place in the file.
    pools: Callable[[int], list[Pool]]


def read_split(path: Path, setting: Setting | None, sha256: str | None = None) -> Split:
    """A large file is read once into the cache, where it is found again by its hash."""
    if path.stat().st_size < MIN_CACHED_BYTES:
        rows = [(record.as_doc(), record.pools()) for record in read_records(path, setting)]
        return Split([doc for doc, _ in rows], lambda place: rows[place][1])
    name = f"{sha256 or file_hash(path)}.{setting or 'labels'}.v{CACHE_FORMAT}.sqlite"
    cache = _Cache(cache_folder() / "romqa" / name)
    cache.fill(path, setting)
    return Split(cache.docs(), cache.pools)


def require_labels(docs: list[Doc], path: Path, fields: list[str], advice: str) -> None:
    """Refuse a file in which any question lacks one of these fields of its document."""
    written = {"answers": "complete_answer", "is_answer": "is_answer on every candidate"}
    for field in fields:
        for number, doc in enumerate(docs, 1):
            if doc[field] is None:
                raise UserError(
                    f"{path}, row {number} (id {doc['id']}) lacks {written[field]}. {advice}"
                )


class _Cache:
    def __init__(self, path: Path) -> None:
        self._path = path

    def fill(self, source: Path, setting: Setting | None) -> None:
        if self._path.is_file():
            return
        import pyarrow

        self._path.parent.mkdir(parents=True, exist_ok=True)
        # The processes of a run on several GPUs wait for one of them to read the file.
        with FileLock(self._path.with_suffix(".lock")):
            if self._path.is_file():
                return
            with (
                atomic_path_under_lock(self._path) as scratch,
                self._opened(scratch) as database,
                database,
            ):
                database.execute("CREATE TABLE docs (place INTEGER PRIMARY KEY, doc)")
                database.execute("CREATE TABLE pools (place INTEGER PRIMARY KEY, size, packed)")
                for place, record in enumerate(read_records(source, setting)):
                    doc, pools = to_json(record.as_doc()), to_json(record.pools())
                    packed = pyarrow.compress(pools, "zstd", asbytes=True)
                    database.execute("INSERT INTO docs VALUES (?, ?)", (place, doc))
                    database.execute(
                        "INSERT INTO pools VALUES (?, ?, ?)", (place, len(pools), packed)
                    )

    def docs(self) -> list[Doc]:
        with self._opened(self._path) as database:
            return [from_json(doc) for (doc,) in database.execute("SELECT doc FROM docs")]

    def pools(self, place: int) -> list[Pool]:
        import pyarrow

        with self._opened(self._path) as database:
            query = "SELECT packed, size FROM pools WHERE place = ?"
            packed, size = database.execute(query, (place,)).fetchone()
        pools = json.loads(pyarrow.decompress(packed, size, "zstd", asbytes=True))
        return [Pool(*pool) for pool in pools]

    @contextmanager
    def _opened(self, path: Path) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(path)) as database:
                yield database
        except sqlite3.DatabaseError as error:
            raise UserError(
                f"Cannot use RoMQA's cache {self._path}: {error}. Check that its disk has free "
                "space. If the file exists, delete it, and it will be made again."
            ) from None
