"""Find what is wrong with a grid's cells before any model loads."""

from collections.abc import Callable
from functools import partial
from typing import Any

from lm_eval.api.registry import get_model

from lm_eval_reasoning.contracts.run import run_with
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.plugin.cells.units import manager_for
from lm_eval_reasoning.plugin.model_checks import check_model_files, check_model_names
from lm_eval_reasoning.plugin.preflight import check_before_loading, check_spelling
from lm_eval_reasoning.plugin.registry import MODELS
from lm_eval_reasoning.plugin.selection import is_ours, leaves, task_class
from lm_eval_reasoning.retrieval.depth import Depth, is_gold
from lm_eval_reasoning.runs.grid.inputs import digest
from lm_eval_reasoning.runs.grid.plan import RETRIEVAL_MODELS
from lm_eval_reasoning.runs.grid.spec import Settings
from lm_eval_reasoning.runs.grid.work import Cell, Job
from lm_eval_reasoning.tasks.sandboxed import Sandboxed


def check(jobs: list[Job]) -> dict[str, str]:
    """A wrong name refuses the grid. A missing file or package fails only its own cells."""
    for job in jobs:
        for cell in job.cells:
            try:
                _check_names(cell.settings)
            except UserError as error:
                raise UserError(f"{job.name}: {error}") from None
    errors = {}
    by_setup: dict[str, str | None] = {}
    for job in jobs:
        model_error = _error_of(partial(_check_model, job))
        for cell in job.cells:
            if (setup := _task_setup(cell)) not in by_setup:
                manager = manager_for(cell.unit, cell.settings.metadata)
                configs = leaves(cell.unit.name, manager.task_index)
                _check_consent(configs, cell.settings)
                by_setup[setup] = _error_of(partial(_load_ours, cell, manager, configs))
            if fault := model_error or by_setup[setup]:
                errors[cell.folder] = fault
    return errors


def _error_of(step: Callable[[], None]) -> str | None:
    try:
        step()
    except UserError as error:
        return str(error)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return None


def _check_names(settings: Settings) -> None:
    arguments = settings.model_args
    try:
        check_model_names(settings.model, arguments)
        if settings.model in MODELS:
            check_spelling(settings.model, arguments)
    except ImportError:  # `_check_model` meets it again
        return
    if settings.model in RETRIEVAL_MODELS and "k" in arguments:
        Depth(arguments["k"])


def _check_model(job: Job) -> None:
    settings = job.cells[0].settings
    check_model_files(settings.model, {} if job.training else settings.model_args)
    get_model(settings.model)


def _check_consent(configs: dict[str, Any], settings: Settings) -> None:
    for name, config in configs.items():
        runs_code = is_ours(config) and issubclass(task_class(config), Sandboxed)
        if (runs_code or config.get("unsafe_code")) and not settings.confirm_run_unsafe_code:
            raise UserError(
                f"{name} runs programs that the model writes. To allow that, add "
                "confirm_run_unsafe_code: true to the grid."
            )


def _task_setup(cell: Cell) -> str:
    """Cells that differ only in their model have their tasks loaded once."""
    of_model = {"model", "model_args", "batch_size", "max_batch_size", "device"}
    wants_gold = is_gold(cell.settings.model_args.get("k"))
    return digest(cell.unit.definition, cell.settings.model_dump(exclude=of_model), wants_gold)


def _load_ours(cell: Cell, manager: Any, configs: dict[str, Any]) -> None:
    """Upstream tasks download their data where they run."""
    settings = cell.settings
    if all(map(is_ours, configs.values())):
        with run_with(predict_only=settings.predict_only, gen_kwargs=settings.gen_kwargs):
            tasks = manager.load([cell.unit.name])["tasks"]
            check_before_loading(
                tasks, settings.model_dump() | {"samples": None, "log_samples": True}
            )
