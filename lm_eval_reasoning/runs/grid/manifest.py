"""`grid.json`: the cells of the grid that last ran in a folder, and how far each has come."""

import json
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from lm_eval_reasoning.errors import NewerFormatError, UserError
from lm_eval_reasoning.files import atomic_path

GRID_FORMAT = 1
MANIFEST = "grid.json"

type Status = Literal["done", "failed", "pending"]


class ManifestCell(BaseModel):
    # The entry's name with its axis values. Cells that differ only by seed share it.
    name: str
    # The entry's own name.
    model: str
    axes: dict[str, Any] = {}
    seed: int | None = None
    # A task, or a group with all its tasks.
    task: str
    # Holds results_*.json and samples_*.jsonl once the cell is done. Relative to the manifest.
    folder: str
    status: Status = "pending"
    error: str | None = None
    # Holds model/ and curves.jsonl, if the cell's model is trained by the grid. Also relative.
    training: str | None = None


class Manifest(BaseModel):
    format: int = GRID_FORMAT
    cells: list[ManifestCell]


def read_manifest(folder: Path) -> Manifest | None:
    """None if no grid has run in this folder."""
    path = Path(folder, MANIFEST)
    if not path.is_file():
        return None
    try:
        values = json.loads(path.read_bytes())
        if (found := values["format"]) <= GRID_FORMAT:
            return Manifest.model_validate(values)
    except ValueError, KeyError, TypeError:
        raise UserError(f"{path} is damaged. Delete it and run the grid again.") from None
    raise NewerFormatError(path, found, GRID_FORMAT)


def write_manifest(folder: Path, manifest: Manifest) -> None:
    with atomic_path(folder / MANIFEST) as scratch:
        scratch.write_text(manifest.model_dump_json(indent=1), encoding="utf-8")
