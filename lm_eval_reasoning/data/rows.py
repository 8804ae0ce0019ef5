"""Reading rows from a JSON, JSON Lines or delimited file, checked against a row model."""

import bz2
import csv
import gzip
import io
import json
import re
import zlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import islice
from math import isnan
from pathlib import Path
from typing import Annotated, Any, TextIO
from unicodedata import normalize

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationError,
    field_validator,
)

from lm_eval_reasoning.errors import UserError

MAX_CHARACTERS = 2**30
_MAX_TITLE_ROWS = 20
_LONGEST_NAME = 200
OPENERS: dict[str, Any] = {".bz2": bz2.open, ".gz": gzip.open}
JSON_START = re.compile(r"\s*(\{|\[\s*[\[{\]])")
_SPACE = re.compile(r"\s*")
_FENCES = ("```", "~~~")
_TOTAL = re.compile(r"(?i)(?:(?:grand|sub)[ -]?)?totals?:?|sum:?")


class Row(BaseModel):
    """The base of row models. Fields that a model does not name are ignored."""

    model_config = ConfigDict(coerce_numbers_to_str=True)


class ProseRow(Row):
    """Natural language. An accent is joined to its letter, as models write it."""

    @field_validator("*")
    @classmethod
    def _composed(cls, value: str | list[str]) -> str | list[str]:
        if isinstance(value, list):
            return [normalize("NFC", text) for text in value]
        return normalize("NFC", value)


def is_missing(value: Any) -> bool:
    """pandas writes an empty cell as NaN."""
    return value is None or (isinstance(value, float) and isnan(value))


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("it is empty")
    return text


def _as_list(value: Any) -> Any:
    """Text in square brackets is a list, and must be JSON. Any other value is a list of one."""
    if isinstance(value, str) and value.strip().startswith("[") and value.strip().endswith("]"):
        try:
            value = json.loads(value)
        except ValueError, RecursionError:
            raise ValueError('write a list as JSON, such as ["first", "second"]') from None
    items = value if isinstance(value, list) else [value]
    return ["" if is_missing(item) else item for item in items]


Text = Annotated[str, AfterValidator(_not_blank)]
Texts = Annotated[list[Text], BeforeValidator(_as_list)]


def read_rows[RowT: BaseModel](path: Path, model: type[RowT]) -> list[RowT]:
    """Every row of the file. A bad row is named by file, place and field."""
    text = read_text(path)
    required = [name for name, field in model.model_fields.items() if field.is_required()]
    found = json_rows(path, text) if JSON_START.match(text) else _table_rows(path, text, required)
    rows = [validate_row(model, row, f"{path}, {place}") for place, row in found]
    if not rows:
        raise UserError(f"{path} holds no rows.")
    return rows


@contextmanager
def opened_text(path: Path) -> Iterator[TextIO]:
    try:
        with OPENERS.get(path.suffix.lower(), open)(path, "rt", encoding="utf-8-sig") as file:
            yield file
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or f"{error}. It may be cut off"
        raise UserError(f"Cannot read {path}: {reason}.") from None


def read_text(path: Path) -> str:
    with opened_text(path) as file:
        text = file.read(MAX_CHARACTERS + 1)
    if len(text) > MAX_CHARACTERS:
        raise UserError(f"{path} holds over {MAX_CHARACTERS:,} characters. Split it.")
    return text


def validate_row[RowT: BaseModel](model: type[RowT], row: Any, place: str) -> RowT:
    if not isinstance(row, dict):
        raise UserError(f"{place}: a row must be an object with named fields.")
    fields: dict[str, Any] = {}
    for name, value in row.items():
        if field_name(name) in fields and field_name(name) in model.model_fields:
            raise UserError(f"{place}: the field '{field_name(name)}' is given twice. Remove one.")
        if not is_missing(value):
            fields[field_name(name)] = value
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        raise UserError(f"{place}, {describe(error)}.") from None


def describe(error: ValidationError) -> str:
    """The first fault, in a few words."""
    fault = error.errors()[0]
    reason = "it is missing" if fault["type"] == "missing" else fault["msg"]
    reason = reason.removeprefix("Value error, ")
    return f"field '{'.'.join(map(str, fault['loc']))}': {reason}" if fault["loc"] else reason


@lru_cache(maxsize=1024)
def field_name(written: str) -> str:
    return re.sub(r"[\s-]+", "_", written.strip().lower())


def json_rows(path: Path, text: str) -> Iterator[tuple[str, Any]]:
    """The items of an array, or a run of objects."""
    decoder, position, count = json.JSONDecoder(), 0, 0
    while (space := _SPACE.match(text, position)) and space.end() < len(text):
        try:
            value, position = decoder.raw_decode(text, space.end())
        except RecursionError:
            raise UserError(f"{path} is nested too deeply to be a file of rows.") from None
        except ValueError as error:
            raise UserError(f"{path} is not valid JSON: {error}.") from None
        for row in value if isinstance(value, list) else [value]:
            count += 1
            yield f"row {count}", row


def _table_rows(path: Path, text: str, required: Collection[str]) -> Iterator[tuple[str, Any]]:
    csv.field_size_limit(MAX_CHARACTERS)
    delimiter, titles, header = find_header(path, text, required)
    reader = table_reader(io.StringIO(text), text, delimiter, titles)
    try:
        for cells in table_body(path, reader, titles, header):
            place = f"line {reader.line_num}"
            if "".join(cells[len(header) :]).strip():
                raise UserError(
                    f"{path}, {place}: {len(cells)} cells under {len(header)} column names. "
                    f"Put quotes around any cell that holds {delimiter!r}."
                )
            yield place, {name: cell for name, cell in zip(header, cells, strict=False) if cell}
    except csv.Error as error:
        raise UserError(f"{path}, line {reader.line_num}: {error}. Check its quotes.") from None


def table_body(path: Path, reader: Any, titles: int, header: list[str]) -> Iterator[list[str]]:
    """The rows below the header, but for empty ones, code fences and joined files' headers."""
    last: list[str] = []
    line = 0
    for cells in islice(reader, titles + 1, None):
        is_header = len(cells) == len(header) and all(
            field_name(cell[:_LONGEST_NAME]) == name
            for cell, name in zip(cells, header, strict=True)
        )
        if not is_header and "".join(cells).strip() not in ("", *_FENCES):
            last, line = cells, reader.line_num
            yield cells
    if _is_total(last):
        raise UserError(
            f"{path}, line {line} looks like a row of totals. Remove it or, if it is data, "
            "move it above another row."
        )


def _is_total(cells: list[str]) -> bool:
    worded = [cell.strip() for cell in cells if any(map(str.isalpha, cell))]
    return len(worded) == 1 and bool(_TOTAL.fullmatch(worded[0]))


def table_reader(lines: Iterable[str], opening: str, delimiter: str, titles: int) -> Any:
    """A space that starts a cell is data, unless the header has one after every delimiter."""
    above = csv.reader(io.StringIO(opening[: 2**20]), delimiter=delimiter)
    names = [name for name in next(islice(above, titles, None))[1:] if name]
    spaced = bool(names) and all(name.startswith(" ") for name in names)
    return csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=spaced)


def find_header(path: Path, text: str, required: Collection[str]) -> tuple[str, int, list[str]]:
    """The delimiter, the number of rows above the header, and the column names."""
    candidates = [
        (delimiter, index, list(map(field_name, cells)))
        for delimiter in ",;\t|"
        for index, cells in enumerate(
            islice(csv.reader(io.StringIO(text[: 2**20]), delimiter=delimiter), _MAX_TITLE_ROWS)
        )
    ]
    if not candidates:
        raise UserError(f"{path} holds no rows.")
    delimiter, index, header = max(candidates, key=lambda found: len({*found[2]} & {*required}))
    if missing := [name for name in required if name not in header]:
        raise UserError(
            f"{path} has no column named {', '.join(missing)}. It must be JSON, JSON Lines, "
            f"or a table whose header names {', '.join(required)}."
        )
    if repeated := [name for name in required if header.count(name) > 1]:
        raise UserError(f"{path} has two columns named '{repeated[0]}'. Remove one.")
    return delimiter, index, header
