"""Each entry of a grid, spelt out for every combination of axis values and every seed."""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from lm_eval_reasoning.errors import UserError, did_you_mean
from lm_eval_reasoning.runs.grid.spec import Entry, Grid, Resources, Settings, refusal
from lm_eval_reasoning.training.recipe import overlaid

MAX_CELLS = 100_000
_MAPPINGS = ("model_args", "metadata", "gen_kwargs", "train")
# The harness hands these to every model, and fails if its arguments hold them too.
_FLAGS = ("batch_size", "max_batch_size", "device")
# A recipe supplies these, so those at the top of the file do not apply to a trained model.
_OF_THE_MODEL = ("model", "model_args")
_DATA = ("data", "data_file")

Layer = dict[str, Any]
Merge = Callable[[Layer, Layer], Layer]


@dataclass(frozen=True)
class Variant:
    model: str
    axes: dict[str, Any]
    seed: int | None
    tasks: tuple[str, ...]
    resources: Resources
    # Each outranks those before it.
    layers: tuple[Layer, ...]
    # The recipe, and the settings that change it.
    train: Layer | None

    @property
    def name(self) -> str:
        values = (f"{axis}={_as_text(value)}" for axis, value in self.axes.items())
        return " ".join([self.model, *values])

    def settings(self, merge_metadata: Merge, trained: Layer | None = None) -> Settings:
        """`trained` says how to evaluate a training's result. It outranks the top of the file,
        except in the choice of data, where it names the rows that chose the checkpoint."""
        top, *rest = self.layers
        options = dict(trained["metadata"]) if trained else {}
        data = {"metadata": {name: options.pop(name) for name in _DATA if name in options}}
        merged: Layer = {}
        for layer in (data, top, (trained or {}) | {"metadata": options}, *rest):
            layer = layer | {"model_args": dict(layer.get("model_args") or {})}
            layer |= {k: layer["model_args"].pop(k) for k in _FLAGS if k in layer["model_args"]}
            for key, value in layer.items():
                if key in _MAPPINGS:
                    merge = merge_metadata if key == "metadata" else dict.__or__
                    value = merge(merged.get(key, {}), value or {})
                merged[key] = value
        try:
            settings = Settings.model_validate(merged)
        except ValidationError as error:
            raise refusal(self.model, error) from None
        if trained and not trained["model_args"].items() <= settings.model_args.items():
            raise UserError(
                f"{self.model}: pretrained in model_args would be evaluated in place of the "
                "trained model. Name the checkpoint to start from as train's pretrained."
            )
        if settings.fewshot_as_multiturn and not settings.apply_chat_template:
            raise UserError(f"{self.model}: fewshot_as_multiturn needs apply_chat_template.")
        if self.seed is not None and "seed" in settings.model_args | settings.gen_kwargs:
            raise UserError(
                f"{self.model}: the seed in its model_args or gen_kwargs would outrank seeds. "
                "Remove one of them."
            )
        return settings


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, sort_keys=True)


def variants_of(grid: Grid, flags: Layer) -> list[Variant]:
    """`flags` are settings from the command line."""
    names = [entry.name or _default_name(grid, entry) for entry in grid.models]
    ((name, count),) = Counter(names).most_common(1)
    if count > 1:
        raise UserError(f"{count} models are named '{name}'. Give each its own name.")
    axes = [_axes(grid, entry) for entry in grid.models]
    seeds = [list(dict.fromkeys(_own(grid, entry, "seeds"))) or [None] for entry in grid.models]
    for path in grid.sweep.keys() - {path for own in axes for path in own}:
        raise UserError(f"The axis {path} applies to no model. Remove it, or the models' values.")
    check_size(sum(prod(map(len, [*a.values(), s])) for a, s in zip(axes, seeds, strict=True)))
    return [
        variant
        for own in zip(grid.models, names, axes, seeds, strict=True)
        for variant in _spelt_out(grid, flags, *own)
    ]


def check_size(cells: int) -> None:
    if cells > MAX_CELLS:
        raise UserError(f"This grid has over {MAX_CELLS:,} cells. Sweep fewer values.")


def _spelt_out(
    grid: Grid,
    flags: Layer,
    entry: Entry,
    name: str,
    axes: dict[str, list[Any]],
    seeds: list[int | None],
) -> Iterator[Variant]:
    if not (tasks := tuple(_own(grid, entry, "tasks"))):
        raise UserError(f"{name} has no tasks. List them as tasks: at the top, or in its entry.")
    resources = Resources(**{key: _own(grid, entry, key) for key in Resources.model_fields})
    top, own = _stated(grid), _stated(entry)
    if entry.train:
        top = {key: value for key, value in top.items() if key not in _OF_THE_MODEL}
        if seeds != [None] and ("seed" in entry.train or "train.seed" in axes):
            raise UserError(f"{name}: seeds sets the seed of training. Remove train's own seed.")
    last_words = Counter(path.rpartition(".")[2] for path in axes)
    labels = [path if last_words[word := path.rpartition(".")[2]] > 1 else word for path in axes]
    for *values, seed in product(*axes.values(), seeds):
        swept = [_nested(path, value) for path, value in zip(axes, values, strict=True)]
        changes = [layer.pop("train") for layer in swept if "train" in layer]
        train = entry.train and reduce(overlaid, changes, entry.train)
        if train and seed is not None:
            train = train | {"seed": seed}
        shown = dict(zip(labels, values, strict=True))
        yield Variant(name, shown, seed, tasks, resources, (top, own, *swept, flags), train)


def _axes(grid: Grid, entry: Entry) -> dict[str, list[Any]]:
    for path, values in (grid.sweep | entry.sweep).items():
        _check_axis(path, values)
    if not entry.train and any(path.startswith("train.") for path in entry.sweep):
        raise UserError("An entry that sweeps train's settings needs a recipe: train: NAME.")
    stated = _stated(entry) | {"train": entry.train}
    foreign = _OF_THE_MODEL if entry.train else ("train",)
    shared = {
        path: values
        for path, values in grid.sweep.items()
        if not _holds(stated, path) and path.partition(".")[0] not in foreign
    }
    return shared | entry.sweep


def _check_axis(path: str, values: list[Any]) -> None:
    head, _, rest = path.partition(".")
    if head in ("seed", "seeds", "task", "tasks"):
        raise UserError(f"{head} is no axis. Move it out of sweep, as {head.rstrip('s')}s: [...].")
    if head not in (*Settings.model_fields, "train") or bool(rest) != (head in _MAPPINGS):
        word = "NAME" if head in _MAPPINGS else path.rpartition(".")[2]
        close = "" if head in _MAPPINGS else did_you_mean(head, [*Settings.model_fields, "train"])
        raise UserError(
            f"There is no axis '{path}'.{close} Say what it sets, such as model_args.{word}, "
            f"metadata.{word}, gen_kwargs.{word} or train.{word}."
        )
    if len(set(map(_as_text, values))) < len(values):
        raise UserError(f"The axis {path} lists a value twice. Remove one.")


def _own(grid: Grid, entry: Entry, key: str) -> Any:
    return getattr(entry if key in entry.model_fields_set else grid, key)


def _stated(section: Grid | Entry) -> Layer:
    return section.model_dump(include=section.model_fields_set & Settings.model_fields.keys())


def _nested(path: str, value: Any) -> Layer:
    head, _, rest = path.partition(".")
    return {head: _nested(rest, value) if rest else value}


def _holds(values: Any, path: str) -> bool:
    head, _, rest = path.partition(".")
    return isinstance(values, dict) and head in values and (not rest or _holds(values[head], rest))


def _default_name(grid: Grid, entry: Entry) -> str:
    if entry.train:
        return Path(entry.train["recipe"]).stem
    arguments = grid.model_args | entry.model_args
    checkpoint = arguments.get("pretrained") or arguments.get("model")
    return Path(str(checkpoint or _own(grid, entry, "model"))).name
