"""The generation store: finished work, kept in SQLite so that a run can resume."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from lm_eval_reasoning.errors import NewerFormatError, UserError

STORE_FORMAT = 1
_APPLICATION_ID = int.from_bytes(b"LMER")
_LOCK_WAIT_SECONDS = 600


class Store:
    """JSON values by key. Several processes may share one file, and the first value stays."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._transaction("IMMEDIATE") as database:
            (application,) = database.execute("PRAGMA application_id").fetchone()
            (version,) = database.execute("PRAGMA user_version").fetchone()
            if not database.execute("SELECT 1 FROM sqlite_master").fetchone():
                database.execute("CREATE TABLE entries (key TEXT PRIMARY KEY, value TEXT NOT NULL)")
                database.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
                database.execute(f"PRAGMA user_version = {STORE_FORMAT}")
            elif application != _APPLICATION_ID:
                raise UserError(f"{path} is some other database. Give the store a file of its own.")
            elif version > STORE_FORMAT:
                raise NewerFormatError(f"The store {path}", version, STORE_FORMAT)
            # SQLite notices a missing page, but reads a part of one as zeros.
            elif path.stat().st_size % database.execute("PRAGMA page_size").fetchone()[0]:
                raise sqlite3.DatabaseError("it is cut off")

    def get(self, keys: Iterable[str]) -> dict[str, Any]:
        """The values of those keys that are stored."""
        query = "SELECT value FROM entries WHERE key = ?"
        with self._transaction("DEFERRED") as database:
            rows = ((key, database.execute(query, (key,)).fetchone()) for key in keys)
            return {key: json.loads(row[0]) for key, row in rows if row}

    def put(self, values: Mapping[str, Any]) -> None:
        """Write all of these, or none."""
        rows = [(key, json.dumps(value)) for key, value in values.items()]
        with self._transaction("IMMEDIATE") as database:
            database.executemany("INSERT OR IGNORE INTO entries VALUES (?, ?)", rows)

    @contextmanager
    def _transaction(self, mode: str) -> Iterator[sqlite3.Connection]:
        # The default journal, because write-ahead logging is unsafe on a network file system.
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            connection = sqlite3.connect(
                self.path, timeout=_LOCK_WAIT_SECONDS, isolation_level=None
            )
            with closing(connection) as database:
                database.execute(f"BEGIN {mode}")
                yield database
                database.execute("COMMIT")
        except (sqlite3.OperationalError, OSError) as error:
            raise UserError(
                f"Cannot use the store {self.path}: {error}. It must be a writable file on a disk "
                "with free space. What it holds is kept."
            ) from None
        except (sqlite3.DatabaseError, json.JSONDecodeError) as error:
            raise UserError(
                f"{self.path} is damaged or is no store: {error}. Move it away to start afresh."
            ) from None
