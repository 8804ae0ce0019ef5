"""From the names in a grid to tasks and groups, and from those to a task manager."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from lm_eval.tasks._index import TaskIndex
from lm_eval.tasks._yaml_loader import load_yaml
from lm_eval.tasks.manager import TaskManager

from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.plugin.launch import is_path, task_manager
from lm_eval_reasoning.plugin.preflight import check_metadata
from lm_eval_reasoning.plugin.secrets import redacted
from lm_eval_reasoning.plugin.selection import is_ours, leaves, task_class, without_repeats
from lm_eval_reasoning.runs.grid.inputs import digest
from lm_eval_reasoning.runs.grid.work import Selection, Unit
from lm_eval_reasoning.tasks.options import read_options, scope_applies

Index = dict[str, Any]


def resolve(selections: list[Selection], include_path: list[str]) -> list[list[Unit]]:
    patterns = list(dict.fromkeys(p for selection in selections for p in selection.patterns))
    files = {pattern: _index_of([pattern]) for pattern in patterns if is_path(pattern)}
    own = {name: entry for index in files.values() for name, entry in index.items()}
    members = [name for spec in own for name, config in leaves(spec, own).items() if not config]
    manager = task_manager([p for p in patterns if p not in files] + members, None, include_path)
    index = manager.task_index | own
    # A file's own task comes first, before its tags.
    matches = {p: [*files[p]][:1] if p in files else manager.match_tasks([p]) for p in patterns}
    describe = cache(lambda name: _unit(name, index))
    found = []
    for given, metadata in selections:
        names = without_repeats([n for p in given for n in matches[p]], index, lambda _: True)
        configs = {task: cfg for name in names for task, cfg in leaves(name, index).items()}
        check_metadata(metadata, configs, index)
        for task, config in configs.items():
            if is_ours(config):
                kind, layers = task_class(config), [config.get("options"), config.get("metadata")]
                read_options(
                    kind.options_model, [*filter(None, layers), metadata], task, kind.family
                )
        reads = {name: _keys_read(metadata, leaves(name, index)) for name in names}
        found.append([describe(n).model_copy(update={"reads": reads[n]}) for n in names])
    return found


def manager_for(unit: Unit, metadata: dict[str, Any]) -> Any:
    """It knows our tasks and the unit's, and has indexed no others."""
    manager = TaskManager(include_defaults=False, metadata=metadata)
    manager.task_index.update(_installed() | _index_of(unit.yamls))
    return manager


@cache
def _installed() -> Index:
    return dict(task_manager([]).task_index)


def _index_of(yamls: Sequence[str]) -> Index:
    index: Index = {}
    for name in yamls:
        path = Path(name).expanduser().resolve()
        if not path.is_file():
            raise UserError(f"There is no task file {name}. A folder goes in include_path.")
        try:
            TaskIndex.process_cfg(load_yaml(path, resolve_func=False), path, index)
        except Exception as error:
            raise UserError(f"{name} defines no task or group: {error}") from None
    return index


def _keys_read(metadata: dict[str, Any], configs: dict[str, Any]) -> list[str]:
    """A change to another family's options is no reason to run a cell again."""
    if not all(map(is_ours, configs.values())):
        return list(metadata)
    kinds = {task: task_class(config) for task, config in configs.items()}
    return [
        key
        for key in metadata
        if any(
            key in kind.options_model.model_fields or scope_applies(key, task, kind.family)
            for task, kind in kinds.items()
        )
    ]


def _unit(name: str, index: Index) -> Unit:
    entries = {entry.yaml_path: entry for entry in _entries(name, index) if entry.yaml_path}
    read = [pair for path in entries for pair in _definition(path.resolve())]
    sources = [
        {key: entry.cfg[key] for key in ("options", "dataset_path", "dataset_kwargs") if key in cfg}
        for entry in entries.values()
        if (cfg := entry.cfg)
    ]
    return Unit(
        name=name,
        yamls=[str(path.absolute()) for path in entries],
        definition=digest([text for _, text in read]),
        watched=sorted({str(path) for path, _ in read}),
        sources=[source for source in redacted(_distinct(sources)) if source],
        reads=[],
    )


def _distinct(values: list[Any]) -> list[Any]:
    return list(map(json.loads, dict.fromkeys(json.dumps(value, default=str) for value in values)))


def _entries(spec: Any, index: Index) -> Iterator[Any]:
    """The index's entries for a task, or for a group and all that it names."""
    if isinstance(spec, dict):
        named = [spec.get("group"), spec.get("task")]
    elif isinstance(spec, list):
        named = spec
    elif entry := index.get(spec):
        yield entry
        members = entry.cfg.get("task") if entry.cfg else sorted(entry.tags)
        named = members if isinstance(members, list) else []
    else:
        named = []
    for member in named:
        yield from _entries(member, index)


def _definition(path: Path) -> Iterator[tuple[Path, str]]:
    """A YAML file, its includes and the code beside it, each with a text that says what it does."""
    config = load_yaml(path, resolve_func=False, recursive=False)
    text = json.dumps(config, default=str, ensure_ascii=False)
    # A `!function` is read as its dotted name behind the file's folder.
    function = rf'"{re.escape(str(path.parent))}/([\w.]+)\.(\w+)"'
    yield path, re.sub(function, r'"\1.\2"', text)
    for module in sorted({found[0] for found in re.findall(function, text)}):
        if (code := path.parent / f"{module.replace('.', '/')}.py").is_file():
            yield code, code.read_text(errors="replace")
    includes = config.get("include") or []
    for include in includes if isinstance(includes, list) else [includes]:
        yield from _definition((path.parent / include).resolve())
