"""The SQLite files of a build, which record how far each step has come."""

import json
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from lm_eval_reasoning.errors import UserError

BUILD_FORMAT = 1
_CACHE_KIB = 2**18


class Database(sqlite3.Connection):
    """A step saves its rows and its progress in one transaction, so it resumes where it stopped."""

    # All that decides the contents, by name.
    inputs: Mapping[str, Any]

    def use(self, *names: str) -> None:
        """Tie the file to these inputs, from the next `save` on. Until then they may change."""
        for name in self.inputs.keys() & names:
            self._put(f"input {name}", self.inputs[name])

    def _put(self, step: str, value: Any) -> None:
        self.execute("REPLACE INTO progress VALUES (?, ?)", (step, json.dumps(value)))

    def progress(self, step: str, default: Any = None) -> Any:
        row = self.execute("SELECT value FROM progress WHERE step = ?", (step,)).fetchone()
        return json.loads(row[0]) if row else default

    def save(self, step: str, value: Any) -> None:
        """Commit all that was written since the last call."""
        self._put(step, value)
        self.commit()

    def column(self, query: str, *values: Any) -> list[Any]:
        return [value for (value,) in self.execute(query, values)]

    def count(self, table: str) -> int:
        return int(self.column(f"SELECT count(*) FROM {table}")[0])


@contextmanager
def open_database(
    path: Path, tables: str, inputs: Mapping[str, Any], advice: str
) -> Iterator[Database]:
    """A file made from other inputs is refused."""
    path.parent.mkdir(parents=True, exist_ok=True)
    inputs = {"format": BUILD_FORMAT, **inputs}
    try:
        with (
            FileLock(f"{path}.lock", timeout=0),
            closing(sqlite3.connect(path, factory=Database)) as database,
        ):
            database.execute(f"PRAGMA cache_size = -{_CACHE_KIB}")
            if not database.count("sqlite_master"):
                database.executescript(
                    f"BEGIN; CREATE TABLE progress (step TEXT PRIMARY KEY, value TEXT); {tables}"
                )
                database.save("input format", BUILD_FORMAT)
            elif not database.count("sqlite_master WHERE name = 'progress'"):
                raise UserError(f"{path} is some other database. {advice}")
            database.inputs = inputs
            if changed := [n for n, v in inputs.items() if database.progress(f"input {n}", v) != v]:
                raise UserError(f"{path} was built with another {', '.join(changed)}. {advice}")
            yield database
    except Timeout:
        raise UserError(f"Another build is using {path}. Wait for it to end.") from None
    except sqlite3.DatabaseError as error:
        raise UserError(
            f"Cannot use {path}: {error}. Check that its disk and TMPDIR have free space, and run "
            "the command again to resume."
        ) from None
