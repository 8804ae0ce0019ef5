"""Reading the names of entities and properties from a Wikidata dump."""

import codecs
import json
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import Field, field_validator
from pydantic_core import from_json
from tqdm import tqdm

from lm_eval_reasoning.data.json_stream import MAX_ITEM_BYTES, open_unpacked
from lm_eval_reasoning.data.rows import ProseRow, Row, validate_row
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.preparation.romqa.database import Database

TABLES = {"Q": "ents", "P": "props"}
_LINES_PER_SAVE = 200_000
# How the dump's lines open. Most are of entities that we do not need, and are never parsed.
_OPENING = re.compile(rb'\s*\{\s*(?:"type":\s*"\w+",\s*)?"id":\s*"([QP])([0-9]+)"')
_ID = re.compile("([QP])([0-9]+)")


class _Term(ProseRow):
    value: str


class _Terms(Row):
    en: _Term | None = None
    # Wikidata keeps a name that is the same in many languages once, as "mul".
    mul: _Term | None = None

    @property
    def best(self) -> str:
        return next((term.value for term in (self.en, self.mul) if term and term.value.strip()), "")


class _Aliases(Row):
    en: list[_Term] = Field(default_factory=list)
    mul: list[_Term] = Field(default_factory=list)


class _Entity(Row):
    labels: _Terms = _Terms()
    descriptions: _Terms = _Terms()
    aliases: _Aliases = _Aliases()

    @field_validator("*", mode="before")
    @classmethod
    def _empty_list_is_an_object(cls, value: Any) -> Any:
        return value or {}


def read_wikidata(path: Path, wanted: Mapping[str, Collection[int]], graph: Database) -> None:
    """Fill `ents` and `props` with those of the wanted that have an English label."""
    offset, number = graph.progress("wikidata_place", (0, 0))
    with (
        open_unpacked(path) as file,
        tqdm(desc="Reading Wikidata", initial=number, unit=" lines", unit_scale=True) as bar,
    ):
        is_array = file.readline(MAX_ITEM_BYTES).removeprefix(codecs.BOM_UTF8).startswith(b"[")
        last = b""
        file.seek(offset)
        for line in iter(partial(file.readline, MAX_ITEM_BYTES), b""):
            if not line.isspace():
                last = line
                # Before the line, so that a resumed read still sees how the file ends.
                if number and number % _LINES_PER_SAVE == 0:
                    graph.save("wikidata_place", (offset, number))
            offset, number = offset + len(line), number + 1
            opening = _OPENING.match(line)
            if not opening or int(opening[2]) in wanted[opening[1].decode()]:
                _add(line, f"{path}, line {number:,}", wanted, graph)
            bar.update()
    if is_array and not last.rstrip().endswith(b"]"):
        raise UserError(f"{path} is cut off: its array has no closing ']'. Get it again.")
    _parsed(last, f"The last line of {path}")
    graph.save("wikidata", True)


def _parsed(line: bytes, place: str) -> dict[str, Any] | None:
    """None for a line that holds only the array's punctuation."""
    if not (text := line.removeprefix(codecs.BOM_UTF8).strip(b"[], \t\r\n")):
        return None
    with suppress(ValueError):
        if isinstance(entity := from_json(text), dict) and isinstance(entity.get("id"), str):
            return entity
    raise UserError(
        f"{place} is cut off, or is no Wikidata entity with an 'id'. The dump must be JSON in "
        "UTF-8 with one entity a line, as latest-all.json.bz2 is."
    )


def _add(line: bytes, place: str, wanted: Mapping[str, Collection[int]], graph: Database) -> None:
    written = _parsed(line, place)
    named = _ID.fullmatch(written["id"]) if written else None
    if not named or int(named[2]) not in wanted[named[1]]:
        return
    entity = validate_row(_Entity, written, place)
    if label := entity.labels.best:
        aliases = [alias.value for alias in (*entity.aliases.en, *entity.aliases.mul)]
        graph.execute(
            f"REPLACE INTO {TABLES[named[1]]} VALUES (?, ?, ?, ?)",
            (int(named[2]), label, json.dumps(aliases), entity.descriptions.best),
        )
