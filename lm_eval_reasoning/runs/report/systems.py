"""Name each run by its model and by the settings in which it differs, and gather its seeds."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from xxhash import xxh32_hexdigest

from lm_eval_reasoning.runs.grid.manifest import ManifestCell
from lm_eval_reasoning.runs.report.comparable import DECISIVE_OPTIONS
from lm_eval_reasoning.runs.report.results import Run

Settings = dict[str, Any]
# Hides the keys among a model's arguments.
Redactor = Callable[[Any], Any]

_NAME_KEYS = ("pretrained", "model", "engine", "path")
_PLAIN_BACK_ENDS = {"hf", "huggingface", "hf-fast", "vllm", "vllm-fast"}
_ALWAYS_SHOWN = ("system", "panel", "retriever", "k")
# These say where and how fast a model runs, or are told by the leaderboard's marks.
_IGNORED = {
    *("seed", "device", "batch_size", "max_batch_size", "store", "trust_remote_code", "timeout"),
    *("num_concurrent", "max_retries", "gpu_memory_utilization", "nli_device", "cache_dir"),
    *("data", "data_file", "romqa_dir", "reports_dir", *DECISIVE_OPTIONS),
}
_PROMPT_KEYS = ("doc_to_text", "doc_to_choice", "description", "gen_prefix", "target_delimiter")


class Name(NamedTuple):
    model: str
    settings: tuple[tuple[str, str], ...] = ()

    def __str__(self) -> str:
        return f"{self.model} ({self.details})" if self.settings else self.model

    @property
    def details(self) -> str:
        return ", ".join(f"{key}={value}" if value else key for key, value in self.settings)

    def without(self, setting: str) -> Name:
        kept = (pair for pair in self.settings if pair[0] != setting)
        return Name(self.model, tuple(kept))


@dataclass(eq=False)
class System:
    """Runs that differ only in their seed."""

    name: Name
    runs: list[Run]

    def label(self, run: Run) -> str:
        return f"{self.name}, seed {seed(run)}" if len(self.runs) > 1 else str(self.name)


def seed(run: Run) -> str:
    if run.cell:
        return str(run.cell.seed)
    seeds = [run.config.get(f"{use}_seed") for use in ("random", "numpy", "torch", "fewshot")]
    seeds.append(_arguments(run).get("seed"))
    return "/".join(dict.fromkeys(str(own) for own in seeds if own is not None))


def cell_name(cell: ManifestCell) -> Name:
    return Name(cell.model, _pairs(cell.axes))


def cell_label(cell: ManifestCell) -> str:
    return str(cell_name(cell)) + ("" if cell.seed is None else f", seed {cell.seed}")


def name_runs(runs: Sequence[Run], redacted: Redactor) -> dict[Run, Name]:
    loose = [run for run in runs if not run.cell]
    models = {run: _model(run, redacted) for run in loose}
    asked = {run: redacted(_task_settings(run)) for run in loose}
    by_model = _varying(models.values())
    by_task = _varying((run.task, asked[run]) for run in loose)
    names = {run: cell_name(run.cell) for run in runs if run.cell}
    for run, (model, settings) in models.items():
        shown = [key for key in settings if key in _ALWAYS_SHOWN or key in by_model[model]]
        differences = {key: value for key, value in asked[run].items() if key in by_task[run.task]}
        names[run] = Name(model, _pairs({key: settings[key] for key in shown} | differences))
    return names


def gather(runs: Sequence[Run], names: Mapping[Run, Name]) -> tuple[list[System], list[Run]]:
    """The systems among comparable runs, and the runs that only repeat another."""
    by_seed: dict[tuple[Name, str], list[Run]] = defaultdict(list)
    repeats: list[Run] = []
    names = _with_rescored_apart(runs, names)
    for run in sorted(runs, key=lambda run: (_has_log(run), run.stamp), reverse=True):
        same = by_seed[names[run], seed(run)]
        is_repeat = any((o.scores, o.counts) == (run.scores, run.counts) for o in same)
        (repeats if is_repeat else same).append(run)
    systems: dict[Name, list[Run]] = defaultdict(list)
    for (name, _), same in sorted(by_seed.items()):
        for run in same:
            # Equal settings gave other scores, so something changed that no file records.
            told = (_occasion(run, same),) if len(same) > 1 else ()
            systems[Name(name.model, name.settings + told)].append(run)
    return [System(name, own) for name, own in systems.items()], repeats


def _with_rescored_apart(runs: Sequence[Run], names: Mapping[Run, Name]) -> dict[Run, Name]:
    """Where rescoring changed a seed's score, each mean must be over one kind of run."""
    originals = {(names[run], seed(run)): run for run in runs if "rescored" not in run.saved}
    rescored = [run for run in runs if "rescored" in run.saved]
    changed = {
        names[run]
        for run in rescored
        if originals.get((names[run], seed(run)), run).scores != run.scores
    }
    return {run: names[run] for run in runs} | {
        run: name._replace(settings=(*name.settings, ("rescored", "")))
        for run in rescored
        if (name := names[run]) in changed
    }


def _has_log(run: Run) -> bool:
    return all(task.rows for task in run.tasks)


def _occasion(run: Run, same: Sequence[Run]) -> tuple[str, str]:
    folders = [str(own.path.parent) for own in same]
    choices = (
        [own.stamp[:19] for own in same],
        [own.stamp for own in same],
        [f"{own.path.parent.name}/{own.path.name}" for own in same],
        [f"{_digest(folder)}/{own.path.name}" for folder, own in zip(folders, same, strict=True)],
    )
    return "run", next(told for told in choices if len(set(told)) == len(same))[same.index(run)]


def _arguments(run: Run) -> Settings:
    given = run.config.get("model_args") or {}
    if isinstance(given, dict):
        return given
    pairs = (pair.partition("=") for pair in str(given).split(",") if pair)
    return {key.strip(): value for key, _, value in pairs}


def _model(run: Run, redacted: Redactor) -> tuple[str, Settings]:
    arguments, kind = dict(redacted(_arguments(run))), run.config.get("model")
    key = next((key for key in _NAME_KEYS if key in arguments), None)
    model = str(arguments.pop(key) if key else kind or run.path.parent.name)
    is_system = key == "pretrained" and str(kind) not in _PLAIN_BACK_ENDS
    instruction = run.saved.get("system_instruction")
    settings = {
        "system" if is_system else "backend": None if kind == model else kind,
        **arguments,
        **{key: run.config[key] for key in ("retriever", "k") if key in run.config},
        "agents": run.config.get("panel") and _digest(run.config["panel"]),
        "chat": True if run.saved.get("chat_template") else None,
        "multiturn": run.saved.get("fewshot_as_multiturn") or None,
        "instruction": instruction and _digest(instruction),
    }
    return model, _kept(settings)


def _task_settings(run: Run) -> Settings:
    task = run.tasks[0]
    config = task.task_config
    settings = {"shots": task.entry("n-shot"), **run.options}
    if run.options.get("majority_voting") or run.options.get("num_samples") is not None:
        config = config | {"repeats": None}
    # A function among the choices is saved as its source, which is as stable as a template.
    prompt = None if run.options.get("fewshot") else [config.get(key) for key in _PROMPT_KEYS]
    settings |= {"repeats": config.get("repeats"), "prompt": prompt and _digest(prompt)}
    settings["filters"] = config.get("filter_list") and _digest(config["filter_list"])
    return _kept(settings | (config.get("generation_kwargs") or {}))


def _kept(settings: Settings) -> Settings:
    return {k: v for k, v in settings.items() if k not in _IGNORED and v not in (None, [])}


def _varying(owned: Iterable[tuple[str, Settings]]) -> dict[str, set[str]]:
    """For each owner, the settings that are not the same in all of its runs."""
    by_owner: dict[str, list[Settings]] = defaultdict(list)
    for owner, settings in owned:
        by_owner[owner].append(settings)
    return {
        owner: {key for own in every for key in own if any(o.get(key) != own[key] for o in every)}
        for owner, every in by_owner.items()
    }


def _pairs(settings: Mapping[str, Any]) -> tuple[tuple[str, str], ...]:
    """A flag that is on shows as its name alone, and a system as its kind."""
    texts = {k: v if isinstance(v, str) else json.dumps(v) for k, v in settings.items()}
    return tuple(
        (text, "") if key == "system" else (key, "" if settings[key] is True else text or '""')
        for key, text in texts.items()
    )


def _digest(value: Any) -> str:
    """Some functions are saved with their address, which no two processes share."""
    return xxh32_hexdigest(re.sub(r" at 0x\w+", "", json.dumps(value)).encode())[:6]
