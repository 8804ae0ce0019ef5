"""Put our YAML files in every task index."""

import inspect
from functools import wraps
from pathlib import Path
from typing import Any

TASK_CONFIGS = (Path(__file__).parents[1] / "task_configs").resolve()


def include_paths(include_path: Any) -> list[Any]:
    """Ours come first, so that a user's task of the same name wins."""
    given = include_path if isinstance(include_path, list | tuple) else [include_path]
    return [TASK_CONFIGS, *(path for path in given if path and Path(path) != TASK_CONFIGS)]


def patch(manager: Any) -> None:
    stock = manager.TaskManager.__init__

    @wraps(stock)
    def init(*args: Any, **kwargs: Any) -> None:
        call = inspect.signature(stock).bind(*args, **kwargs)
        given = call.arguments.get("include_path")
        if call.arguments.get("include_defaults", True):
            call.arguments["include_path"] = include_paths(given)
        stock(*call.args, **call.kwargs)
        call.arguments["self"].include_path = given

    manager.TaskManager.__init__ = init
