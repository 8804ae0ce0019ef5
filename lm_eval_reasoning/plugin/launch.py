"""Start the harness without indexing its built-in tasks, where none of them is needed."""

import re
import sys
from collections.abc import Sequence
from itertools import filterfalse
from pathlib import Path
from typing import Any

from lm_eval_reasoning.errors import UserError, did_you_mean
from lm_eval_reasoning.plugin import PATCHES, apply_patch, register_all
from lm_eval_reasoning.plugin.selection import leaves
from lm_eval_reasoning.plugin.task_index import include_paths

# No built-in task starts with one of these, so a wildcard that does matches only ours.
_OUR_STEMS = (
    "dynamicqa",
    "entailmentbank",
    "lila_",
    "llemma",
    "minif2f_isabelle",
    "nli4ct",
    "proofnet",
    "romqa",
    "strategyqa",
    "sympy_math",
)


def ensure_registered() -> None:
    """With the start-up hook in place, modules are patched as they are needed."""
    if not any(type(finder).__name__ == "HarnessFinder" for finder in sys.meta_path):
        register_all()
    for name in PATCHES.keys() & sys.modules.keys():
        apply_patch(sys.modules[name])


def task_manager(
    patterns: Sequence[str], metadata: dict[str, Any] | None = None, include_path: Any = None
) -> Any:
    """A task manager that knows these names. Indexing the built-in tasks takes ten seconds."""
    if manager := without_built_in_tasks(patterns, metadata, include_path):
        return manager
    from lm_eval.tasks.manager import TaskManager

    manager = TaskManager(include_path=include_path, metadata=metadata)
    for name in filterfalse(is_path, patterns):
        if not (manager.match_tasks([name]) or Path(name).is_dir()):
            raise UserError(
                f"There is no task '{name}'.{did_you_mean(name, manager.all_tasks)} "
                "`lm_eval ls tasks` lists them all."
            )
    return manager


def without_built_in_tasks(
    patterns: Sequence[str], metadata: dict[str, Any] | None, include_path: Any
) -> Any:
    """A task manager of our tasks and the user's, or None if these names need more."""
    ensure_registered()
    from lm_eval.tasks.manager import TaskManager

    paths = include_paths(include_path)
    manager = TaskManager(include_path=paths, include_defaults=False, metadata=metadata)
    is_enough = all(not is_path(name) and _is_served(name, manager) for name in patterns)
    return manager if is_enough else None


def is_path(pattern: str) -> bool:
    return pattern.endswith(".yaml") or "/" in pattern


def _is_served(pattern: str, manager: Any) -> bool:
    """Whether no built-in task can match the pattern, or be a member of what it matches."""
    stem = re.split(r"[*?\[]", pattern)[0]
    if stem != pattern and not stem.startswith(_OUR_STEMS):
        return False
    matches = manager.match_tasks([pattern])
    index = manager.task_index
    return bool(matches) and all(leaves(name, index).keys() <= index.keys() for name in matches)


def load_tasks(
    patterns: Sequence[str],
    metadata: dict[str, Any],
    include_path: Any = None,
    upstream_too: bool = False,
) -> dict[str, Any]:
    """Our tasks of these names, with their options checked and their data loaded."""
    from lm_eval_reasoning.plugin.preflight import load_ours

    manager = task_manager(patterns, metadata, include_path)
    names = [name for pattern in patterns for name in manager.match_tasks([pattern]) or [pattern]]
    built = load_ours(names, manager, ())
    if not upstream_too and (upstream := [spec for spec in built if isinstance(spec, str)]):
        raise UserError(f"{upstream[0]} is no task of lm-eval-reasoning. Run it with lm_eval.")
    return dict(manager.load(built)["tasks"])
