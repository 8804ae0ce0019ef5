"""Find what a folder holds, and name whatever in it cannot be used."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.runs.blame.log import NUMBERS_FILE
from lm_eval_reasoning.runs.grid.manifest import MANIFEST, ManifestCell, read_manifest
from lm_eval_reasoning.runs.report.results import STAMP, Run, read_runs

# What a damaged or foreign file raises when it is read as ours.
UNREADABLE = (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError)
_CURVES_FILE = "curves.jsonl"

# The finished cells, by their folder.
Grid = dict[Path, ManifestCell]


class Note(NamedTuple):
    path: str
    text: str


@dataclass
class Folder:
    root: Path
    runs: list[Run] = field(default_factory=list)
    blames: list[Path] = field(default_factory=list)
    # Each file of training curves, with a grid's cell if it was trained for one.
    curves: dict[Path, ManifestCell | None] = field(default_factory=dict)
    # The cells of grids that failed or have not run.
    unfinished: list[ManifestCell] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)

    def name(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()

    def skip(self, path: Path, reason: str) -> None:
        self.notes.append(Note(self.name(path), f"Skipped: {reason}."))

    def skip_unreadable(self, path: Path, error: Exception) -> None:
        is_plain = isinstance(error, OSError | ValueError)
        reason = str(error).rstrip(".") if is_plain else repr(error)
        is_json = not isinstance(error, json.JSONDecodeError | UnicodeDecodeError)
        self.skip(
            path, reason if is_plain and is_json else f"cut off or of another kind ({reason})"
        )


def discover(root: Path) -> Folder:
    if not root.is_dir():
        raise UserError(f"{root} is no folder. Give the --output_path of your runs.")
    folder = Folder(root)
    files = sorted(
        path
        for path in root.rglob("*.json*")
        if path.suffix in (".json", ".jsonl") and path.is_file()
        if not any(part.startswith(".") for part in path.relative_to(root).parts)
    )
    manifests = [path for path in files if path.name == MANIFEST]
    grids = {path.parent: _read_grid(folder, path, len(manifests) == 1) for path in manifests}
    folder.blames = [path for path in files if path.name == NUMBERS_FILE]
    curves = [path for path in files if path.name == _CURVES_FILE]
    # The other files in these folders are logs and checkpoints.
    known = {path.parent for path in (*folder.blames, *curves)}
    for path in curves:
        if path not in folder.curves and _grid_of(path, grids) is None:
            folder.curves[path] = None
    logs, expected = set(), set()
    for path in files:
        is_results = path.stem.startswith("results") or STAMP.search(path.stem)
        if path.name == MANIFEST or (not is_results and known.intersection(path.parents)):
            continue
        if path.suffix == ".jsonl":
            logs.add(path)
        else:
            expected.update(_read_results(folder, path, _grid_of(path, grids)))
    for path in sorted(logs - expected):
        folder.skip(path, "no results file that could be read goes with it")
    return folder


def _read_grid(folder: Folder, path: Path, is_alone: bool) -> Grid | None:
    try:
        manifest = read_manifest(path.parent)
    except UNREADABLE as error:
        folder.skip_unreadable(path, error)
        return None
    done = {}
    for cell in manifest.cells if manifest else ():
        if not is_alone:
            # Two grids may use one name for different models.
            cell.axes["grid"] = folder.name(path.parent)
        # A cluster's job may finish a cell after the command that kept the manifest has died.
        has_results = any((path.parent / cell.folder).glob("results_*.json"))
        if cell.status == "pending" and has_results:
            cell.status = "done"
        elif cell.status == "done" and not has_results:
            cell.status, cell.error = "failed", "Its results are gone. Run the grid again."
        if cell.status == "done":
            done[path.parent / cell.folder] = cell
        else:
            folder.unfinished.append(cell)
        if cell.training and (curves := path.parent / cell.training / _CURVES_FILE).exists():
            folder.curves[curves] = cell
    return done


def _grid_of(path: Path, grids: dict[Path, Grid | None]) -> Grid | None:
    return next((grids[parent] for parent in path.parents if grids.get(parent) is not None), None)


def _read_results(folder: Folder, path: Path, grid: Grid | None) -> list[Path]:
    """Adds the file's runs, and returns the paths that their sample logs would have."""
    try:
        runs = read_runs(path)
    except UNREADABLE as error:
        folder.skip_unreadable(path, error)
        return []
    if grid is not None:
        cell = next((grid[parent] for parent in path.parents if parent in grid), None)
        if cell is None:
            folder.skip(path, f"it is stale, as {MANIFEST} lists no finished cell there")
            return [run.log_path for run in runs]
        for run in runs:
            run.cell = cell
    folder.runs += runs
    return [run.log_path for run in runs]
