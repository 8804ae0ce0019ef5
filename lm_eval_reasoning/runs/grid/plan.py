"""From variants to cells, each under a hash of all that decides its results."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from lm_eval_reasoning import __version__
from lm_eval_reasoning.runs.grid.folders import slug
from lm_eval_reasoning.runs.grid.inputs import Fingerprints, digest, paths_in, stamp
from lm_eval_reasoning.runs.grid.manifest import ManifestCell
from lm_eval_reasoning.runs.grid.spec import Settings
from lm_eval_reasoning.runs.grid.variants import Variant, check_size
from lm_eval_reasoning.runs.grid.work import Cell, Harness, Job, Selection, Training, Unit
from lm_eval_reasoning.runs.keys import hidden, keys_in, without_keys
from lm_eval_reasoning.training.recipe import read_recipe

# These decide how a cell runs, and not what it finds.
_INCIDENTAL = {"batch_size", "max_batch_size", "device", "confirm_run_unsafe_code"}
_INCIDENTAL_ARGUMENTS = {
    "cache_dir",
    "gpu_memory_utilization",
    "max_retries",
    "num_concurrent",
    "store",
    "timeout",
}
# A loaded one of these can take another k.
RETRIEVAL_MODELS = {"atlas", "dsp", "fid", "knnlm", "rag", "realm"}

Resolve = Callable[[list[Selection]], list[list[Unit]]]


@dataclass
class Plan:
    # Both by folder, in the order of the file.
    cells: dict[str, Cell] = field(default_factory=dict)
    listed: dict[str, ManifestCell] = field(default_factory=dict)
    jobs: dict[str, Job] = field(default_factory=dict)

    def pending_jobs(self) -> list[Job]:
        jobs = [
            job.model_copy(update={"cells": [c for c in job.cells if self._is_pending(c)]})
            for job in self.jobs.values()
        ]
        return [job for job in jobs if job.cells]

    def _is_pending(self, cell: Cell) -> bool:
        return self.listed[cell.folder].status == "pending"


class Planner:
    """`memory` holds what earlier runs worked out, and is brought up to date."""

    def __init__(
        self, variants: list[Variant], harness: Harness, output: Path, memory: dict[str, Any]
    ) -> None:
        self._variants, self._harness, self._output = variants, harness, output
        self._fingerprints = Fingerprints(memory.setdefault("files", {}), output)
        self._resolved = memory.setdefault("tasks", {})
        self._stamp = cache(lambda paths: stamp(paths, output))
        self._trainings = [self._training(variant) for variant in variants]
        self._settings = [
            variant.settings(harness.merge_metadata, trained)
            for variant, (_, trained) in zip(variants, self._trainings, strict=True)
        ]
        found = (keys_in(own.model_dump(), harness.redact) for own in self._settings)
        self.keys = tuple(sorted(set().union(*found)))

    def plan(self, include_path: list[str], resolve: Resolve) -> Plan:
        selections = [
            Selection(variant.tasks, settings.metadata)
            for variant, settings in zip(self._variants, self._settings, strict=True)
        ]
        units = self._units(selections, include_path, resolve)
        check_size(sum(map(len, units)))
        plan = Plan()
        for variant, settings, (training, _), own in zip(
            self._variants, self._settings, self._trainings, units, strict=True
        ):
            job = self._job(variant, settings, training)
            job = plan.jobs.setdefault(job.key, job)
            for cell, listed in self._cells(variant, settings, job, own):
                while cell.folder in plan.cells:  # two names that differ only in their signs
                    cell.folder = listed.folder = f"_{cell.folder}"
                job.cells.append(cell)
                plan.cells[cell.folder], plan.listed[cell.folder] = cell, listed
        return plan

    def _training(self, variant: Variant) -> tuple[Training | None, dict[str, Any] | None]:
        """The training, and the settings that evaluate its result."""
        if not variant.train:
            return None, None
        changes = dict(variant.train)
        name = changes.pop("recipe")
        recipe = read_recipe(name, changes)
        values = recipe.model_dump(mode="json")
        key = digest(values, [self._fingerprints.of(path) for path in paths_in(values)])
        folder = f"training/{slug(Path(name).stem)}-{key}"
        training = Training(recipe=name, changes=changes, folder=folder)
        return training, dict(recipe.evaluation(self._output / folder))

    def _units(
        self, selections: list[Selection], include_path: list[str], resolve: Resolve
    ) -> list[list[Unit]]:
        """Finding tasks by name takes the harness, so the answer is kept until a file changes."""
        folders = [self._harness.task_configs, *map(Path, include_path)]
        yamls = [str(file) for folder in folders for file in sorted(folder.rglob("*.yaml"))]
        known = digest(__version__, version("lm_eval"), Path.cwd(), yamls, self._contents(yamls))
        keys = [digest(known, selection) for selection in selections]
        distinct = dict(zip(keys, selections, strict=True))
        for key in self._resolved.keys() - distinct.keys():
            del self._resolved[key]
        stale = {key: selection for key, selection in distinct.items() if not self._is_known(key)}
        for key, units in zip(stale, resolve([*stale.values()]) if stale else [], strict=True):
            saved = [unit.model_dump() for unit in units]
            self._resolved[key] = {"units": saved, "contents": self._watched(saved)}
        found = {key: [Unit(**unit) for unit in self._resolved[key]["units"]] for key in distinct}
        return [found[key] for key in keys]

    def _is_known(self, key: str) -> bool:
        known = self._resolved.get(key)
        return bool(known) and known["contents"] == self._watched(known["units"])

    def _watched(self, units: list[dict[str, Any]]) -> str:
        return self._contents([path for unit in units for path in unit["watched"]])

    def _contents(self, paths: list[str]) -> str:
        return digest(list(map(self._fingerprints.of, paths)))

    def _job(self, variant: Variant, settings: Settings, training: Training | None) -> Job:
        loaded = digest(loading(settings), variant.resources.model_dump())
        name = hidden(variant.name if training else variant.model, self.keys)
        return Job(name=name, key=loaded, resources=variant.resources, training=training, cells=[])

    def _cells(
        self, variant: Variant, settings: Settings, job: Job, units: list[Unit]
    ) -> Iterator[tuple[Cell, ManifestCell]]:
        name = hidden(variant.name, self.keys)
        seeded = name if variant.seed is None else f"{name} seed={variant.seed}"
        arguments = self._decisive(settings.model_args)
        store = digest(settings.model, _without_k(settings.model, arguments))
        for unit in units:
            metadata = {key: settings.metadata[key] for key in unit.reads}
            own = settings.model_copy(update={"metadata": metadata})
            values = own.model_dump(exclude=_INCIDENTAL, exclude_defaults=True)
            values |= {"model_args": arguments, "metadata": self._decisive(metadata)}
            inputs = sorted({*paths_in([arguments, metadata, unit.sources])})
            key = digest(values, variant.seed, unit.definition, self._contents(inputs))
            folder = f"{slug(seeded) or '_'}/{slug(unit.name)}-{key}"
            yield (
                Cell(
                    label=f"{seeded}, {unit.name}",
                    unit=unit,
                    settings=own,
                    seed=variant.seed,
                    folder=folder,
                    store=f"stores/{store}.sqlite",
                    inputs=inputs,
                    stamp=self._stamp(tuple(inputs)),
                ),
                ManifestCell(
                    name=name,
                    model=variant.model,
                    axes={
                        axis: hidden(value, self.keys) if isinstance(value, str) else value
                        for axis, value in self._harness.redact(variant.axes).items()
                    },
                    seed=variant.seed,
                    task=unit.name,
                    folder=folder,
                    training=job.training.folder if job.training else None,
                ),
            )

    def _decisive(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """A trained model is known by its training's hash, wherever the output folder is moved."""
        trained = f"{self._output / 'training'}/"
        return {
            name: value.replace(trained, "trained:") if isinstance(value, str) else value
            for name, value in without_keys(arguments, self._harness.redact).items()
            if name not in _INCIDENTAL_ARGUMENTS
        }


def loading(settings: Settings) -> list[Any]:
    """All that decides which model is in memory."""
    flags = settings.model_dump(include={"batch_size", "max_batch_size", "device"})
    arguments = _without_k(settings.model, settings.model_args)
    return [
        settings.model,
        arguments,
        "k" in settings.model_args,
        flags,
        settings.trust_remote_code,
    ]


def _without_k(model: str, arguments: dict[str, Any]) -> dict[str, Any]:
    return {n: value for n, value in arguments.items() if n != "k" or model not in RETRIEVAL_MODELS}
