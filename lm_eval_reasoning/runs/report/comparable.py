"""Which runs of a task may be ranked together: those that were asked and marked alike."""

import json
from collections.abc import Sequence
from typing import Any

from xxhash import xxh32_hexdigest

from lm_eval_reasoning.runs.report.results import Run

# These change which rows there are, or when an answer is right. Every other option changes how the
# model is asked, which is what a leaderboard compares.
DECISIVE_OPTIONS = ("split", "relative_tolerance", "float_tolerance", "judge_model")
_DATASET_KEYS = ("dataset_path", "dataset_name", "test_split", "validation_split")
_NOT_OF_THE_DATA = {"cache_dir", "token", "trust_remote_code"}
_ORIGIN, _LIMIT, _DOCUMENTS = "origin", "limit", "documents"

# By task and aspect. An aspect that a run does not record is left out, and matches any.
Facts = dict[tuple[str, str], Any]


def partition(runs: Sequence[Run]) -> list[tuple[list[Run], list[str]]]:
    """Sets of runs that may be ranked together, each with the marks that tell it apart."""
    sets: list[tuple[list[Run], Facts]] = []
    # Runs that record more go first, so that a vague one cannot join two that differ.
    for run, facts in sorted(((r, _facts(r)) for r in runs), key=lambda pair: -len(pair[1])):
        for members, known in sets:
            if all(known.get(aspect, value) == value for aspect, value in facts.items()):
                members.append(run)
                known.update(facts)
                break
        else:
            sets.append(([run], facts))
    sets.sort(key=lambda own: (bool(_warnings(own[1])), -len(own[0])))
    every = [facts for _, facts in sets]
    return [(sorted(members, key=runs.index), _marks(facts, every)) for members, facts in sets]


def warnings_about(run: Run) -> list[str]:
    """That it ran on the sample, on other data or with a limit."""
    return _warnings(_facts(run))


def _facts(run: Run) -> Facts:
    facts: Facts = {
        (task.task, aspect): value
        for task in run.tasks
        for aspect, value in _task_facts(task).items()
        if value is not None
    }
    if run.members:
        facts[run.task, "tasks"] = _digest(sorted(task.task for task in run.members))
        facts[run.task, "version"] = str(run.entry("versions"))
    return facts


def _task_facts(run: Run) -> dict[str, Any]:
    options, size, limit = run.options, run.size, run.config.get("limit")
    total = (run.entry("n-samples") or {}).get("original")
    origin = "own data" if options.get("data_file") else ""
    files = run.metadata["data_files"] if run.family else {}
    hashes = {f"file {name}": own["sha256"][:8] for name, own in files.items()}
    dataset = [run.task_config.get(key) for key in _DATASET_KEYS]
    loading = run.task_config.get("dataset_kwargs") or {}
    dataset.append({key: value for key, value in loading.items() if key not in _NOT_OF_THE_DATA})
    if size is None or total is None:
        extent = f"limit {limit:g}" if isinstance(limit, int | float) else ""
    else:
        extent = f"{size:,} of {total:,} documents" if size < total else ""
    rows = next(iter(run.rows.values()), ())
    documents = _digest([(row.document.key, row.document.identity) for row in rows])
    # --samples picks any documents, and only a log says which.
    unknown = _digest(str(run.path)) if extent and limit is None else None
    return {
        _ORIGIN: "bundled sample" if options.get("data") == "sample" else origin,
        _LIMIT: extent,
        "version": str(run.entry("versions")),
        **{name: options.get(name) or "none" for name in DECISIVE_OPTIONS},
        "dataset": _digest(dataset) if run.task_config else None,
        "rows": total,
        # A task reads its rows first. Files of exemplars come and go with the number of shots.
        "data": next(iter(hashes.values()), None),
        **hashes,
        _DOCUMENTS: documents if rows else unknown,
    }


def _warnings(facts: Facts) -> list[str]:
    """What is marked even where no other run differs."""
    origins = {value for (_, aspect), value in facts.items() if aspect == _ORIGIN and value}
    limits = [value for (_, aspect), value in facts.items() if aspect == _LIMIT]
    cut = sorted(set(filter(None, limits)))
    if cut and len(limits) > 1:
        cut = [f"each task {cut[0]}" if len(set(limits)) == 1 else "limited"]
    return [*sorted(origins), *cut]


def _marks(facts: Facts, every: Sequence[Facts]) -> list[str]:
    """The warnings, and the first difference from each other set that they do not explain."""
    marks = _warnings(facts)
    for other in every:
        if other is not facts and _warnings(other) == _warnings(facts):
            differing = (key for key, value in facts.items() if other.get(key, value) != value)
            if key := next(differing, None):
                marks.append(f"{key[1]} {facts[key]}")
    return list(dict.fromkeys(marks))


def _digest(value: Any) -> str:
    return xxh32_hexdigest(json.dumps(value, sort_keys=True).encode())
