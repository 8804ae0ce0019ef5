"""Wrap the harness's two entry points. A run with nothing of ours passes straight through."""

import inspect
from collections.abc import Callable
from difflib import get_close_matches
from functools import wraps
from pathlib import Path
from typing import Any

from lm_eval_reasoning.contracts.run import current_run, run_with
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.plugin.registry import MODELS
from lm_eval_reasoning.plugin.secrets import mask_in_place, redacted
from lm_eval_reasoning.plugin.selection import is_ours, leaves

Arguments = dict[str, Any]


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
    from lm_eval.tasks import TaskManager
    from lm_eval.utils import simple_parse_args_string

    given, model = arguments["model_args"], arguments["model"]
    model_args = given if isinstance(given, dict) else simple_parse_args_string(given)
    specs = arguments["tasks"] or []
    specs = specs if isinstance(specs, list) else [specs]
    if specs and arguments["task_manager"] is None:
        arguments["task_manager"] = TaskManager(metadata=model_args | (arguments["metadata"] or {}))
    manager = arguments["task_manager"]
    configs = [cfg for spec in specs for cfg in leaves(spec, manager.task_index).values()]
    has_our_task = any(map(is_ours, configs))
    is_our_model = model in MODELS if isinstance(model, str) else _is_reader(model)
    seed = model_args.get("seed", arguments["torch_random_seed"])
    with run_with(seed=seed, predict_only=arguments["predict_only"]):
        if not (has_our_task or is_our_model):
            return stock(**arguments)
        mask_in_place(model_args)
        arguments["model_args"] = model_args
        if model in list(MODELS):
            _check_spelling(model, model_args)
        if has_our_task:
            from lm_eval_reasoning.plugin.preflight import load_ours

            arguments["tasks"] = load_ours(specs, manager, model_args)
            _check_before_loading(manager.load(_built(arguments["tasks"]))["tasks"], arguments)
        results = stock(**arguments)
    if results:
        results["config"] = redacted(results["config"])
        results["configs"] = redacted(results["configs"])
    return results


def _check_spelling(model: str, model_args: Arguments) -> None:
    """A wrapper hands unknown arguments to its back end, and an API back end ignores them."""
    from lm_eval.api.registry import get_model

    own = inspect.signature(get_model(model)).parameters
    for name in model_args.keys() - own.keys():
        if close := get_close_matches(name.lower(), own, n=1, cutoff=0.85):
            raise UserError(
                f"--model {model} takes no argument '{name}'. Did you mean '{close[0]}'?"
            )


def _built(specs: list[Any]) -> list[Any]:
    return [spec for spec in specs if not isinstance(spec, str | dict)]


def _check_before_loading(tasks: dict[str, Any], arguments: Arguments) -> None:
    from lm_eval.utils import simple_parse_args_string

    from lm_eval_reasoning.engines.types import Settings

    flag = arguments["gen_kwargs"] or {}
    flag = simple_parse_args_string(flag) if isinstance(flag, str) else flag
    if arguments["limit"] is not None and arguments["limit"] <= 0:
        raise UserError("--limit must be above 0: a number of documents, or a share below 1.")
    for task in _our_tasks(tasks).values():
        size = len(task.eval_docs)
        if any(not 0 <= n < size for n in (arguments["samples"] or {}).get(task.name, ())):
            raise UserError(f"--samples for {task.name} must be numbers from 0 to {size - 1}.")
        if getattr(task, "UNSAFE_CODE", False) and not arguments["confirm_run_unsafe_code"]:
            raise UserError(
                f"{task.name} runs programs that the model writes, in a sandbox. "
                "To allow that, add --confirm_run_unsafe_code."
            )
        if task.config.num_fewshot != 0:
            task.load_exemplars(arguments["num_fewshot"] or 0)
        if task.OUTPUT_TYPE == "generate_until":
            task.set_config("generation_kwargs", flag, update=True)
            task.check_settings(Settings.from_kwargs(task.config.generation_kwargs))
        if str(arguments["model_args"].get("k")).lower() == "gold" and not any(
            getattr(task.evidence(view), "gold_count", None)
            for doc in task.eval_docs
            for view in task.views(doc)
        ):
            raise UserError(
                f"k=gold needs gold facts, and {task.name} has none. Set k to a number."
            )
        if not arguments["predict_only"]:
            task.check_ready()


def _evaluate(stock: Any, arguments: Arguments) -> Any:
    from lm_eval.api.model import CachingLM
    from lm_eval.evaluator_utils import _handle_back_comp

    lm, loaded = arguments["lm"], arguments["task_dict"]
    every_task = loaded["tasks"] if "tasks" in loaded else _handle_back_comp(loaded)[1]
    tasks = _our_tasks(every_task)
    for task in filter(_names_entropy, every_task.values()):
        from lm_eval_reasoning.tasks.entropy_filter import prepare_task

        prepare_task(task)
    uncached = lm.lm if isinstance(lm, CachingLM) else lm
    if not (tasks or _is_reader(uncached)):
        return stock(**arguments)
    from lm_eval_reasoning.plugin.corpus import CorpusSlots
    from lm_eval_reasoning.plugin.router import Router

    router = Router(lm, uncached, tasks)
    for name, task in every_task.items():
        router.reader.check_task(name, getattr(task, "request_kind", None))
    for task in tasks.values():
        task.check_back_end(router.reader.engine, bool(arguments["apply_chat_template"]))
    store = current_run().store
    if lm is not uncached and store is None:
        # The harness's cache is keyed by the request alone, so ours stands in, beside it.
        store = Path(f"{lm.cache_db.rpartition('_rank')[0] or lm.cache_db}_store.sqlite")
    if samples := arguments["samples"]:
        # With unsorted indices the harness logs each document under another one's id.
        arguments["samples"] = {k: sorted({*v}) if k in tasks else v for k, v in samples.items()}
    with run_with(store=store), CorpusSlots(router.reader, every_task) as slots:
        results = stock(**arguments | {"lm": router})
    slots.add_to(results, arguments["samples"])  # on every rank, since it gathers
    if results:
        results["engine"] = router.reader.engine.describe()
        for name, task in tasks.items():
            for row in results.get("samples", {}).get(name, ()):
                task.complete_log_row(row)
    return results


def _names_entropy(task: Any) -> bool:
    config = task.config
    steps = [step for pipeline in config.filter_list or () for step in pipeline["filter"]]
    names = [step["function"] for step in steps] + [m["metric"] for m in config.metric_list or ()]
    return "semantic_entropy" in names


def _our_tasks(tasks: dict[str, Any]) -> dict[str, Any]:
    return {name: task for name, task in tasks.items() if hasattr(task, "table_row")}


def _is_reader(lm: Any) -> bool:
    return any(kind.__module__ == "lm_eval_reasoning.engines.reader" for kind in type(lm).__mro__)
