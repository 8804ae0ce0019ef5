"""What the process that plans a grid exchanges with the processes that run it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from pydantic import BaseModel

from lm_eval_reasoning.runs.grid.spec import Resources, Settings
from lm_eval_reasoning.runs.grid.variants import Merge
from lm_eval_reasoning.runs.keys import Redact

# Under the output folder: the lock, what is remembered between runs, and unfinished writes.
PRIVATE = ".batch"


class Selection(NamedTuple):
    """One entry's tasks, as it names them."""

    patterns: tuple[str, ...]
    metadata: dict[str, Any]


class Unit(BaseModel):
    """A task or a group, described well enough to tell whether it has changed."""

    name: str
    # The YAML files from which it can be built, with no index of the others.
    yamls: list[str]
    # A hash of what those files and their includes say, and of the code beside them.
    definition: str
    # Every file that the definition was read from.
    watched: list[str]
    # The parts of the definition that may name data files.
    sources: list[Any]
    # The keys of the entry's metadata that reach it.
    reads: list[str]


class Cell(BaseModel):
    """Folders are relative to the output folder."""

    label: str
    unit: Unit
    settings: Settings
    seed: int | None
    folder: str
    store: str
    # The local files that its hash was made from, and their state at that time.
    inputs: list[str]
    stamp: str


class Training(BaseModel):
    recipe: str
    changes: dict[str, Any]
    folder: str


class Job(BaseModel):
    """The cells that one loaded model serves."""

    name: str
    key: str
    resources: Resources
    training: Training | None
    cells: list[Cell]


# Trains a recipe, with these changes, in this folder.
Train = Callable[[str, dict[str, Any], Path], None]


class Session(Protocol):
    """The harness's side, in a worker process. It keeps a model from one cell to the next."""

    def resolve(self, selections: list[Selection], include_path: list[str]) -> list[list[Unit]]:
        """Raises UserError for a name that is no task or option."""

    def check(self, jobs: list[Job]) -> dict[str, str]:
        """Raises UserError for a mistake. Returns why cells cannot run now, by folder."""

    def train(self, training: Training) -> None: ...

    def evaluate(self, cell: Cell) -> None:
        """Run the cell and write its folder."""

    def count_shards(self, cell: Cell, size: int) -> int: ...

    def evaluate_shard(self, cell: Cell, size: int, number: int) -> bytes: ...

    def merge(self, cell: Cell, shards: list[bytes]) -> None:
        """Write the cell's folder from all its shards."""


@dataclass(frozen=True)
class Harness:
    """What a grid needs of the plugin, which lies above this layer."""

    session: Callable[[Path], Session]
    # Modules that every worker needs.
    imports: tuple[str, ...]
    task_configs: Path
    redact: Redact
    merge_metadata: Merge


@dataclass(frozen=True)
class Context:
    harness: Harness
    output: Path
    working_folder: Path = field(default_factory=Path.cwd)
    keys: tuple[str, ...] = field(default=(), repr=False)


# Called with each cell as it ends, and why it failed.
Report = Callable[[Cell, str | None], None]
