"""Reading the names of entities and properties from a Wikidata dump."""

import codecs
import json
import re
from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from pydantic_core import from_json
from tqdm import tqdm

from lm_eval_reasoning.data.json_stream import MAX_ITEM_BYTES, open_unpacked
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.preparation.romqa.database import Database

TABLES = {"Q": "ents", "P": "props"}
_LINES_PER_SAVE = 200_000
# How the dump's lines open. Most are of entities that we do not need, and are never parsed.
_OPENING = re.compile(rb'\s*\{\s*(?:"type":\s*"\w+",\s*)?"id":\s*"([QP])([0-9]+)"')
_ID = re.compile("([QP])([0-9]+)")
# Wikidata keeps a name that is the same in many languages once, as "mul".
_LANGUAGES = ("en", "mul")


def read_wikidata(path: Path, wanted: Mapping[str, Collection[int]], graph: Database) -> None:
    """Fill `ents` and `props` with those of the wanted that have an English label."""
    offset, number = graph.progress("wikidata_place", (0, 0))
    with (
        open_unpacked(path) as file,
        tqdm(desc="Reading Wikidata", initial=number, unit=" lines", unit_scale=True) as bar,
    ):
        is_array = file.readline(MAX_ITEM_BYTES).removeprefix(codecs.BOM_UTF8).strip() == b"["
        is_closed = False
        file.seek(offset)
        for line in iter(partial(file.readline, MAX_ITEM_BYTES), b""):
            offset, number = offset + len(line), number + 1
            opening = _OPENING.match(line)
            is_closed = is_closed or line.rstrip().endswith(b"]")
            if not opening or int(opening[2]) in wanted[opening[1].decode()]:
                try:
                    _add(line, wanted, graph)
                except (ValueError, LookupError, TypeError, AttributeError):
                    raise UserError(
                        f"{path}, line {number:,} is no Wikidata entity. The dump must be JSON "
                        "with one entity a line, as latest-all.json.bz2 is."
                    ) from None
            if number % _LINES_PER_SAVE == 0 and not is_closed:
                graph.save("wikidata_place", (offset, number))
            bar.update()
    if is_array and not is_closed:
        raise UserError(f"{path} is cut off: its array has no closing ']'. Get it again.")
    graph.save("wikidata", True)


def _add(line: bytes, wanted: Mapping[str, Collection[int]], graph: Database) -> None:
    if not (text := line.removeprefix(codecs.BOM_UTF8).strip(b"[], \t\r\n")):
        return
    entity = from_json(text)
    named = _ID.fullmatch(entity["id"])
    if not named or int(named[2]) not in wanted[named[1]]:
        return
    if labels := _in_english(entity, "labels"):
        aliases = [alias["value"] for own in _in_english(entity, "aliases") for alias in own]
        descriptions = [own["value"] for own in _in_english(entity, "descriptions")] or [""]
        graph.execute(
            f"REPLACE INTO {TABLES[named[1]]} VALUES (?, ?, ?, ?)",
            (int(named[2]), labels[0]["value"], json.dumps(aliases), descriptions[0]),
        )


def _in_english(entity: dict[str, Any], field: str) -> list[Any]:
    # A dump may write an empty object as an empty list.
    by_language = entity.get(field) or {}
    return [by_language[language] for language in _LANGUAGES if language in by_language]
