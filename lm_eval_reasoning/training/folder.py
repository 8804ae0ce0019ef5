"""A training run's folder. Importing this loads nothing heavy."""

import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import ValidationError

from lm_eval_reasoning.data.sources import file_hash
from lm_eval_reasoning.errors import NewerFormatError, UserError
from lm_eval_reasoning.files import atomic_path
from lm_eval_reasoning.training.recipe import MODEL_FOLDER, Recipe

TRAINING_FORMAT = 1
# These change no weight and no score, so a run may resume with other values.
_INCIDENTAL = {"log_every", "save_every"}

Point = dict[str, float]


def best_point(curves: Sequence[Point]) -> Point | None:
    """The last of the validations with the highest F1. Step 0 is the untrained model."""
    scored = [point for point in curves if point["step"] and "dev_f1" in point]
    return max(scored, key=lambda point: (point["dev_f1"], point["step"]), default=None)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """On a full disk, torch, safetensors and tokenizers each raise an error of another kind."""
    try:
        yield
    except Exception as error:
        cause = error.__context__ if isinstance(error.__context__, OSError) else error
        raise UserError(
            f"Cannot write {path}: {cause}. Check the disk's free space. The same command resumes."
        ) from None


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.model = path / MODEL_FOLDER
        self._record, self._curves = path / "training.json", path / "curves.jsonl"
        self._work = path / "unfinished"
        self.checkpoint = self._work / "checkpoint.pt"

    @property
    def finished(self) -> bool:
        return self._record.exists() and self.model.exists()

    def check(self, recipe: Recipe, data_files: dict[str, Any] | None = None) -> None:
        """Refuse a folder that holds another run, unless that ended before it logged a step."""
        if self.model.exists() and not self._record.exists():
            raise UserError(f"{self.model} exists already. Choose another --output_path.")
        has_steps = self._curves.exists() and any(point["step"] for point in self.read_curves())
        if (has_steps or self.finished) and (changed := self._changes(recipe, data_files)):
            raise UserError(
                f"{self.path} holds a run that differs in {', '.join(changed)}. Choose another "
                "--output_path, or delete that folder."
            )

    def _changes(self, recipe: Recipe, data_files: dict[str, Any] | None) -> list[str]:
        if not self._record.exists():
            return []
        try:
            saved = json.loads(self._record.read_text())
            if saved["format"] > TRAINING_FORMAT:
                raise NewerFormatError(self._record, saved["format"], TRAINING_FORMAT)
            before, hashes = Recipe.model_validate(saved["recipe"]), dict(saved["data_files"])
        except json.JSONDecodeError, ValidationError, KeyError, TypeError:
            raise UserError(f"{self._record} is damaged. Choose another --output_path.") from None
        changed = [n for n, value in recipe if n not in _INCIDENTAL and getattr(before, n) != value]
        if data_files is None and self.finished:
            # A finished run loads no task, so the user's own files are looked at here.
            own = (name for name in hashes if Path(name).is_file())
            data_files = hashes | {name: file_hash(Path(name)) for name in own}
        return changed if data_files in (None, hashes) else [*changed, "data"]

    @contextmanager
    def claimed(self, recipe: Recipe, data_files: dict[str, Any]) -> Iterator[None]:
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(self.path / ".lock").acquire(timeout=0)
        except Timeout:
            raise UserError(f"Another run is training in {self.path}. Wait for it.") from None
        with held:
            self.check(recipe, data_files)
            if self._changes(recipe, data_files):
                self.checkpoint.unlink(missing_ok=True)
            record = {"format": TRAINING_FORMAT, "recipe": recipe.model_dump(mode="json")}
            with atomic_path(self._record) as scratch:
                scratch.write_text(json.dumps(record | {"data_files": data_files}, indent=1))
            yield

    def candidate(self, step: float) -> Path:
        return self._work / f"step-{int(step)}"

    def write_curves(self, curves: Sequence[Point]) -> None:
        with atomic_path(self._curves) as scratch:
            scratch.write_text("".join(json.dumps(point) + "\n" for point in curves))

    def read_curves(self) -> list[Point]:
        try:
            return list(map(json.loads, self._curves.read_text().splitlines()))
        except OSError, ValueError:
            raise UserError(
                f"{self._curves} is missing or damaged. Choose another --output_path."
            ) from None

    def drop_all_but(self, best: Point | None) -> None:
        """Called after a checkpoint is written, so the candidate that it names is always there."""
        for path in self._work.iterdir():
            if path.is_dir() and not (best and path == self.candidate(best["step"])):
                shutil.rmtree(path)
            elif path.suffix == ".partial":
                path.unlink()

    def finish(self, best: Point) -> None:
        self.candidate(best["step"]).rename(self.model)
        shutil.rmtree(self._work)
