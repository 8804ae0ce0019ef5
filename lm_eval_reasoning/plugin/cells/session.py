"""One worker's model, and the cells that it runs."""

import logging
import os
import pickle
import random
import time
from functools import cache, partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import datasets
import lm_eval.models  # noqa: F401  (fills the registry)
import numpy as np
from lm_eval import evaluator
from lm_eval.api.registry import get_model
from lm_eval.config.evaluate_config import DEFAULT_SEED
from lm_eval.loggers import EvaluationTracker
from lm_eval.loggers.utils import add_env_info, get_git_commit_hash
from lm_eval.utils import set_torch_seed, setup_logging

from lm_eval_reasoning.contracts.run import run_with
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.files import taking_turns
from lm_eval_reasoning.plugin.cells import checks, shards, units
from lm_eval_reasoning.plugin.model_checks import naming_unknown_arguments
from lm_eval_reasoning.plugin.secrets import redacted_results
from lm_eval_reasoning.plugin.tracker import make_strict
from lm_eval_reasoning.retrieval.depth import Depth
from lm_eval_reasoning.runs.grid.folders import publishing
from lm_eval_reasoning.runs.grid.inputs import stamp
from lm_eval_reasoning.runs.grid.plan import RETRIEVAL_MODELS
from lm_eval_reasoning.runs.grid.work import PRIVATE, Cell, Train, Training

_SEEDS = ("random_seed", "numpy_random_seed", "torch_random_seed", "fewshot_random_seed")
_commit = cache(get_git_commit_hash)


class HarnessSession:
    """All its cells belong to one job, and so to one model."""

    resolve = staticmethod(units.resolve)
    check = staticmethod(checks.check)

    def __init__(self, train: Train, output: Path) -> None:
        self._train, self._output = train, output
        self._model: Any = None
        self._loading_error: UserError | None = None
        os.environ["TOKENIZERS_PARALLELISM"] = "false"  # as `lm_eval` does
        setup_logging(logging.WARNING)

    def train(self, training: Training) -> None:
        # Two entries may evaluate one training in different ways.
        lock = self._output / PRIVATE / f"{Path(training.folder).name}.lock"
        with taking_turns(lock, f"Another job is training {training.folder}"):
            self._train(training.recipe, training.changes, self._output / training.folder)

    def evaluate(self, cell: Cell) -> None:
        tracker = EvaluationTracker()
        self._save(cell, self._evaluate(cell, tracker), tracker)

    def count_shards(self, cell: Cell, size: int) -> int:
        tasks, settings = _load_tasks(cell)["tasks"], cell.settings
        splits = all(shards.can_split(task, settings) for task in tasks.values())
        if settings.predict_only or not splits:
            return 1
        return len(shards.split(tasks, settings.limit, size))

    def evaluate_shard(self, cell: Cell, size: int, number: int) -> bytes:
        tracker = EvaluationTracker()
        with shards.only_shard(size, number) as part:
            part.results = self._evaluate(cell, tracker)
        described = tracker.general_config_tracker
        described.log_end_time()
        # Bytes, so that the process that passes them on need not import what they hold.
        return pickle.dumps((part, described))

    def merge(self, cell: Cell, finished: list[bytes]) -> None:
        parts, described = zip(*map(pickle.loads, finished), strict=True)
        tracker = EvaluationTracker()
        tracker.general_config_tracker = described[0]
        seconds = sum(float(own.total_evaluation_time_seconds) for own in described)
        described[0].start_time = time.perf_counter() - seconds
        loaded = _load_tasks(cell)
        for task in loaded["tasks"].values() if cell.settings.model == "debate" else ():
            task.enter_debate()
        self._save(cell, shards.merged(list(parts), loaded), tracker)

    def _evaluate(self, cell: Cell, tracker: Any) -> dict[str, Any]:
        """The harness's whole `simple_evaluate`, which gets the model that is already loaded."""
        self._check_unchanged(cell)
        flags = _flags(cell)
        kind = get_model(cell.settings.model)
        with (
            patch.object(
                kind, "create_from_arg_obj", partial(self._loaded, cell, kind.create_from_arg_obj)
            ),
            patch.object(evaluator, "add_env_info", lambda found: found.update(environment())),
            patch.object(evaluator, "get_git_commit_hash", _commit),
            run_with(store=self._output / cell.store),
        ):
            results: dict[str, Any] = evaluator.simple_evaluate(
                **flags,
                **dict(zip(_SEEDS, _seeds(cell), strict=True)),
                tasks=[cell.unit.name],
                task_manager=units.manager_for(cell.unit, flags["metadata"]),
                evaluation_tracker=tracker,
            )
        return results

    def _loaded(self, cell: Cell, create: Any, arguments: dict[str, Any], flags: Any) -> Any:
        if self._loading_error:
            raise self._loading_error
        if self._model is None:
            try:
                with naming_unknown_arguments(cell.settings.model, arguments):
                    self._model = create(arguments, flags)
            except (OSError, ValueError, ImportError) as error:
                self._loading_error = UserError(f"The model cannot be loaded: {error}")
                raise self._loading_error from None
        elif cell.settings.model in RETRIEVAL_MODELS and "k" in arguments:
            self._model.depth = Depth(arguments["k"])
        # Loading draws random numbers, and a result must not depend on which cell came first.
        _reseed(cell)
        return self._model

    def _check_unchanged(self, cell: Cell) -> None:
        if stamp(cell.inputs, self._output) != cell.stamp:
            raise UserError(
                f"One of {', '.join(cell.inputs)} changed while the grid ran. Run it again."
            )

    def _save(self, cell: Cell, results: dict[str, Any], tracker: Any) -> None:
        samples = results.pop("samples")
        results = redacted_results(results)
        make_strict(tracker)
        with publishing(self._output, cell.folder) as scratch:
            tracker.output_path = str(scratch / "results.json")
            tracker.save_results_aggregated(results, samples)
            for name in results["configs"]:
                tracker.save_results_samples(name, samples[name])


def _flags(cell: Cell) -> dict[str, Any]:
    """As the harness's command line completes them."""
    flags = cell.settings.model_dump()
    if flags["fewshot_as_multiturn"] is None:
        flags["fewshot_as_multiturn"] = bool(flags["apply_chat_template"])
    flags["metadata"] = flags["model_args"] | flags["metadata"]
    if flags.pop("trust_remote_code"):
        datasets.config.HF_DATASETS_TRUST_REMOTE_CODE = True
        flags["model_args"]["trust_remote_code"] = True
    return flags


def _seeds(cell: Cell) -> list[int]:
    return list(DEFAULT_SEED) if cell.seed is None else [cell.seed] * len(_SEEDS)


def _reseed(cell: Cell) -> None:
    seeders: list[Any] = [random.seed, np.random.seed, set_torch_seed]
    for seed_with, seed in zip(seeders, _seeds(cell), strict=False):
        seed_with(seed)


def _load_tasks(cell: Cell) -> dict[str, Any]:
    _reseed(cell)  # some upstream tasks shuffle as they load
    return dict(units.manager_for(cell.unit, _flags(cell)["metadata"]).load([cell.unit.name]))


@cache
def environment() -> dict[str, Any]:
    """Describing the machine takes seconds."""
    described: dict[str, Any] = {}
    add_env_info(described)
    return described
