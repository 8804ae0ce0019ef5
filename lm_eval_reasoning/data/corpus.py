"""Reading a corpus of passages as a stream, from files or a dataset."""

import csv
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, TextIO
from unicodedata import normalize

from lm_eval_reasoning.data.rows import (
    JSON_START,
    field_name,
    find_header,
    is_missing,
    json_rows,
    opened_text,
    read_text,
    table_body,
    table_reader,
)
from lm_eval_reasoning.errors import UserError

MAX_LINE_CHARACTERS = 2**26
_HEAD_LINES = 200
_ID_FIELDS = ("id", "_id", "docid")
_PARQUET_ROWS = 4096

PlacedRows = Iterator[tuple[str, Any]]


class Entry(NamedTuple):
    id: str
    text: str


@dataclass
class Corpus:
    """Each pass over it reads the source again, and holds one row at a time."""

    files: Sequence[Path] = ()
    # A hub id or a folder, and what `datasets.load_dataset` needs besides.
    dataset: str | None = None
    dataset_config: str | None = None
    split: str = "train"
    revision: str | None = None
    text_field: str = "text"
    # None takes the field of the usual name where there is one, and "" takes none.
    title_field: str | None = None
    id_field: str | None = None
    # The column names of a table with no header.
    columns: Sequence[str] = ()
    quotes: bool = True
    # How many rows of the last pass had neither a title nor a text.
    empty_rows: int = field(default=0, init=False)

    @property
    def name(self) -> str:
        return self.dataset or ", ".join(map(str, self.files))

    def __iter__(self) -> Iterator[Entry]:
        self.empty_rows = number = 0
        for path in self.files:
            if not path.exists():
                raise UserError(f"There is no file {path}. For a hub dataset, use --dataset.")
            if path.is_dir():
                raise UserError(f"{path} is a folder. Name its files, or use --dataset {path}.")
        sources = [self._dataset_rows()] if self.dataset else map(self._file_rows, self.files)
        for place, row in chain.from_iterable(sources):
            entry = self._entry(row, place, number)
            number += 1
            if entry.text:
                yield entry
            else:
                self.empty_rows += 1
        if number == self.empty_rows:
            raise UserError(f"{self.name} holds no passages.")

    def _entry(self, row: Any, place: str, number: int) -> Entry:
        if not isinstance(row, dict):
            raise UserError(f"{place}: a row must be an object with named fields.")
        try:
            keys = _keys(tuple(row), self.text_field, self.title_field, self.id_field)
            text, title, given_id = [_as_text(row, key) if key else "" for key in keys]
            # An accent that is stored apart from its letter would split the word for BM25.
            entry = Entry(given_id or str(number), normalize("NFC", f"{title}\n{text}".strip()))
            "".join(entry).encode()
        except UnicodeEncodeError:
            raise UserError(f"{place}: it holds half of a Unicode pair. Remove that.") from None
        except UserError as error:
            raise UserError(f"{place}: {error}") from None
        return entry

    def _file_rows(self, path: Path) -> PlacedRows:
        if path.suffix.lower() in (".parquet", ".pq"):
            yield from self._parquet_rows(path)
            return
        with opened_text(path) as file:
            lines = _lines(path, file)
            head = list(islice(lines, _HEAD_LINES))
            start = "".join(line[: 2**16] for line in head)
            if JSON_START.match(start) and not self.columns:
                yield from _json_rows(path, head, lines)
            else:
                yield from self._table_rows(path, start, chain(head, lines))

    def _table_rows(self, path: Path, start: str, lines: Iterable[str]) -> PlacedRows:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
        if self.columns:
            delimiter = "," if ".csv" in path.name.lower() else "\t"
            titles, header = -1, list(map(field_name, self.columns))
        else:
            try:
                delimiter, titles, header = find_header(path, start, [field_name(self.text_field)])
            except UserError as error:
                raise UserError(
                    f"{error} Name the passages' column with --text_field, or all columns of a "
                    "table that has no header with --columns."
                ) from None
        if not self.quotes:
            reader = csv.reader(lines, delimiter=delimiter, quoting=csv.QUOTE_NONE)
        elif self.columns:
            reader = csv.reader(lines, delimiter=delimiter, strict=True)
        else:
            reader = table_reader(lines, start, delimiter, titles)
        try:
            for cells in table_body(path, reader, titles, header):
                place = f"{path}, line {reader.line_num}"
                if "".join(cells[len(header) :]).strip() or len(cells) < _used(header):
                    raise UserError(
                        f"{place}: {len(cells)} cells under {len(header)} column names. The row "
                        f"is cut off, or a cell that holds {delimiter!r} needs quotes."
                    )
                if delimiter == "\t" and any("\t" in cell.partition("\n")[2] for cell in cells):
                    raise csv.Error("a quoted cell seems to run over several rows")
                yield place, dict(zip(header, cells, strict=False))
        except csv.Error as error:
            raise UserError(
                f"{path}, line {reader.line_num}: {error}. If quotes in this file are plain text, "
                "add --no_quotes. Otherwise it is cut off or damaged."
            ) from None

    def _parquet_rows(self, path: Path) -> PlacedRows:
        import pyarrow
        import pyarrow.parquet

        try:
            with pyarrow.parquet.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
                batches = file.iter_batches(
                    _PARQUET_ROWS, columns=self._wanted(file.schema_arrow.names, str(path))
                )
                yield from _numbered(path, (row for batch in batches for row in batch.to_pylist()))
        except (pyarrow.ArrowException, OSError) as error:
            raise UserError(f"{path} is cut off or is no Parquet file: {error}") from None

    def _dataset_rows(self) -> PlacedRows:
        import datasets

        folder = Path(self.name).expanduser()
        try:
            if any((folder / mark).is_file() for mark in ("state.json", "dataset_dict.json")):
                splits = datasets.load_from_disk(folder)
            else:
                splits = datasets.load_dataset(
                    str(folder) if folder.is_dir() else self.name,
                    self.dataset_config,
                    revision=self.revision,
                    streaming=True,
                )
            if isinstance(splits, dict) and self.split not in splits:
                raise ValueError(f"it has no split '{self.split}', only {', '.join(splits)}")
            rows = splits[self.split] if isinstance(splits, dict) else splits
            if rows.column_names:
                rows = rows.select_columns(self._wanted(rows.column_names, self.name))
            yield from _numbered(self.name, rows)
        except UserError:
            raise
        except (OSError, ValueError, datasets.exceptions.DatasetsError) as error:
            raise UserError(
                f"Cannot read the dataset {self.name}: {str(error).rstrip('.')}. "
                "Check --dataset, --dataset_config and --split."
            ) from None

    def _wanted(self, names: Sequence[str], place: str) -> list[str]:
        """Other columns may be large, or be images that take long to decode."""
        try:
            keys = _keys(tuple(names), self.text_field, self.title_field, self.id_field)
        except UserError as error:
            raise UserError(f"{place}: {error}") from None
        return list(dict.fromkeys(filter(None, keys)))


@lru_cache(maxsize=64)
def _keys(written: tuple[str, ...], text: str, title: str | None, id_: str | None) -> list[str]:
    """How a row spells its text, title and id fields. An absent optional one is empty."""

    def find(flag: str, chosen: str | None, usual: Sequence[str] = ()) -> str:
        for name in usual if chosen is None else [field_name(chosen)]:
            found = [key for key in written if name and field_name(key) == name]
            if len(found) > 1:
                raise UserError(f"the field '{name}' is given twice. Remove one.")
            if found:
                return found[0]
        if chosen:
            raise UserError(
                f"there is no field '{chosen}', only {', '.join(written)}. Name one with {flag}."
            )
        return ""

    return [
        find("--text_field", text),
        find("--title_field", title, ["title"]),
        find("--id_field", id_, _ID_FIELDS),
    ]


def _as_text(row: dict[str, Any], key: str) -> str:
    value = row[key]
    if isinstance(value, list | dict | bytes):
        raise UserError(f"the field '{key}' must be text, not {type(value).__name__}.")
    return "" if is_missing(value) else str(value).strip()


def _used(header: list[str]) -> int:
    """Spreadsheets add columns with no name at the end."""
    count = len(header)
    while count and not header[count - 1]:
        count -= 1
    return count


def _lines(path: Path, file: TextIO) -> Iterator[str]:
    while line := file.readline(MAX_LINE_CHARACTERS + 1):
        if len(line) > MAX_LINE_CHARACTERS:
            raise UserError(
                f"{path} has a line of over {MAX_LINE_CHARACTERS:,} characters. "
                "Save it as JSON Lines, with one passage on each line."
            )
        yield line


def _json_rows(path: Path, head: list[str], rest: Iterator[str]) -> PlacedRows:
    first = next(line for line in head if line.strip()).strip()
    if not (first.startswith("{") and first.endswith("}")):
        # An array, or objects spread over lines. Only JSON Lines can be read as a stream.
        yield from ((f"{path}, {place}", row) for place, row in json_rows(path, read_text(path)))
        return
    for number, line in enumerate(chain(head, rest), 1):
        if not line.isspace():
            try:
                row = json.loads(line)
            except (ValueError, RecursionError) as error:
                raise UserError(
                    f"{path}, line {number} is not valid JSON ({getattr(error, 'msg', 'too deep')}"
                    "). The file may be cut off."
                ) from None
            yield f"{path}, line {number}", row


def _numbered(source: Any, rows: Iterable[Any]) -> PlacedRows:
    return ((f"{source}, row {number}", row) for number, row in enumerate(rows, 1))
