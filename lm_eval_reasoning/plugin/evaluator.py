"""Wrap the harness's two entry points. A run with nothing of ours passes straight through."""

import inspect
from collections.abc import Callable
from contextlib import nullcontext
from functools import wraps
from pathlib import Path
from typing import Any
from unittest import mock

from lm_eval_reasoning.contracts.run import current_run, run_with
from lm_eval_reasoning.plugin.filters import configured, our_filters, prepare_task
from lm_eval_reasoning.plugin.registry import MODELS
from lm_eval_reasoning.plugin.secrets import mask_in_place, redacted_results
from lm_eval_reasoning.plugin.selection import is_our_task, is_ours, leaves

Arguments = dict[str, Any]
_READER = "lm_eval_reasoning.engines.reader"
_DEBATE = "lm_eval_reasoning.models.debate.model"


def patch(evaluator: Any) -> None:
    evaluator.simple_evaluate = _wrapped(evaluator.simple_evaluate, _simple_evaluate)
    evaluator.evaluate = _wrapped(evaluator.evaluate, _evaluate)


def _wrapped(stock: Any, ours: Callable[[Any, Arguments], Any]) -> Any:
    @wraps(stock)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        call = inspect.signature(stock).bind(*args, **kwargs)
        call.apply_defaults()
        return ours(stock, dict(call.arguments))

    return wrapper


def _simple_evaluate(stock: Any, arguments: Arguments) -> Any:
    model, model_args = arguments["model"], _parsed(arguments["model_args"])
    specs = arguments["tasks"] or []
    specs = specs if isinstance(specs, list) else [specs]
    if specs and arguments["task_manager"] is None:
        arguments["task_manager"] = _manager(specs, model_args | (arguments["metadata"] or {}))
    manager = arguments["task_manager"]
    configs = {n: cfg for spec in specs for n, cfg in leaves(spec, manager.task_index).items()}
    has_our_task = any(map(is_ours, configs.values()))
    is_our_model = model in MODELS if isinstance(model, str) else _is_a(_READER, model)
    seed = model_args.get("seed", arguments["torch_random_seed"])
    flag = _parsed(arguments["gen_kwargs"])
    with run_with(seed=seed, predict_only=arguments["predict_only"], gen_kwargs=flag):
        # A group may change its members' keys, so those are checked once they are built.
        named = {n: configured(configs[n], manager.metadata) for n in configs if n in specs}
        if not (has_our_task or is_our_model or any(map(our_filters, configs.values()))):
            return stock(**arguments)
        from lm_eval_reasoning.plugin import preflight

        mask_in_place(model_args)
        arguments["model_args"] = model_args
        if model in list(MODELS):
            preflight.check_spelling(model, model_args)
        ours: dict[str, Any] = {}
        if has_our_task:
            preflight.check_flags(arguments, configs)
            arguments["tasks"] = preflight.load_ours(specs, manager, model_args)
            built = [spec for spec in arguments["tasks"] if not isinstance(spec, str | dict)]
            ours = _our_tasks(manager.load(built)["tasks"])
        quieter: Any = nullcontext()
        if model == "debate":
            from lm_eval_reasoning.plugin import debate

            debate.check_before_loading(ours, configs, named)
            quieter = debate.without_template_advice()
        if has_our_task:
            preflight.check_before_loading(ours, arguments)
        with (
            quieter,
            _checking_the_rest(ours, arguments) if has_our_task else nullcontext(),
            run_with(seed=_fresh_seed() if seed is None else seed),
        ):
            results = stock(**arguments)
    if isinstance(model, str) and is_our_model and arguments["evaluation_tracker"]:
        _name_run(arguments["evaluation_tracker"].general_config_tracker, model, model_args)
    return results and redacted_results(results)


def _fresh_seed() -> int:
    """With torch's own seed, two unseeded runs in one process would draw the same samples."""
    import torch

    return int(torch.randint(2**31, ()))


def _manager(specs: list[Any], metadata: Arguments) -> Any:
    from lm_eval.tasks import TaskManager

    from lm_eval_reasoning.plugin.launch import without_built_in_tasks

    # A config may be a group that names built-in tasks.
    if not any(isinstance(spec, dict) for spec in specs):
        names = [spec for spec in specs if isinstance(spec, str)]
        if manager := without_built_in_tasks(names, metadata, None):
            return manager
    return TaskManager(metadata=metadata)


def _checking_the_rest(checked: dict[str, Any], arguments: Arguments) -> Any:
    """A group with upstream members is built after the model, where they get the run's seeds."""
    from lm_eval_reasoning.plugin.preflight import check_before_loading

    manager = arguments["task_manager"]
    stock = manager.load

    def load(specs: Any) -> Any:
        loaded = stock(specs)
        if rest := {n: t for n, t in _our_tasks(loaded["tasks"]).items() if n not in checked}:
            check_before_loading(rest, arguments)
        return loaded

    return mock.patch.object(manager, "load", load)


def _name_run(about: Any, model: str, model_args: Arguments) -> None:
    """With no checkpoint among the arguments, the harness names the output folder at random."""
    if not about._get_model_name(model_args):
        name = Path(str(model_args.get("panel", model))).stem
        about.model_name = about.model_name_sanitized = name


def _parsed(flag: str | Arguments | None) -> Arguments:
    from lm_eval.utils import simple_parse_args_string

    return flag if isinstance(flag, dict) else dict(simple_parse_args_string(flag))


def _evaluate(stock: Any, arguments: Arguments) -> Any:
    from lm_eval.api.model import CachingLM
    from lm_eval.evaluator_utils import _handle_back_comp

    lm, loaded = arguments["lm"], arguments["task_dict"]
    every_task = loaded["tasks"] if "tasks" in loaded else _handle_back_comp(loaded)[1]
    tasks = _our_tasks(every_task)
    filtered = {name: task for name, task in every_task.items() if our_filters(vars(task.config))}
    for task in filtered.values():
        prepare_task(task)
    uncached = lm.lm if isinstance(lm, CachingLM) else lm
    if not (tasks or filtered or _is_a(_READER, uncached)):
        return stock(**arguments)
    from lm_eval_reasoning.plugin.router import Router

    if filtered:
        # Cached requests keep the number of samples and the settings of the run that built them.
        arguments["cache_requests"] = False
    router = Router(lm, uncached, tasks, filtered)
    patches = _join(router.reader, every_task, arguments)
    store = current_run().store
    if lm is not uncached and store is None:
        # The harness's cache is keyed by the request alone, so ours stands in, beside it.
        store = Path(f"{lm.cache_db.rpartition('_rank')[0] or lm.cache_db}_store.sqlite")
    if samples := arguments["samples"]:
        # With unsorted indices the harness logs each document under another one's id.
        arguments["samples"] = {k: sorted({*v}) if k in tasks else v for k, v in samples.items()}
    with run_with(store=store), patches:
        results = stock(**arguments | {"lm": router})
    patches.add_to(results, arguments["samples"])  # on every rank, since it gathers
    if results:
        results["engine"] = router.reader.engine.describe()
        for name, task in tasks.items():
            for row in results.get("samples", {}).get(name, ()):
                task.complete_log_row(row)
    return results


def _join(reader: Any, every_task: dict[str, Any], arguments: Arguments) -> Any:
    """Check that model and tasks suit each other. Returns the patches that the tasks then need."""
    if _is_a(_DEBATE, reader):
        from lm_eval_reasoning.plugin.debate import Debating

        return Debating(reader, every_task, arguments)
    from lm_eval_reasoning.plugin.corpus import CorpusSlots

    for name, task in every_task.items():
        reader.check_task(name, getattr(task, "request_kind", None))
    for task in _our_tasks(every_task).values():
        task.check_back_end(reader.engine, bool(arguments["apply_chat_template"]))
    return CorpusSlots(reader, every_task)


def _our_tasks(tasks: dict[str, Any]) -> dict[str, Any]:
    return {name: task for name, task in tasks.items() if is_our_task(task)}


def _is_a(module: str, lm: Any) -> bool:
    """Whether the model is of this module's class. Nothing is imported to find out."""
    return any(kind.__module__ == module for kind in type(lm).__mro__)
