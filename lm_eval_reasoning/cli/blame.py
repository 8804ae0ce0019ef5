"""`lm-eval-reasoning blame`."""

import argparse
import os
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from lm_eval_reasoning.cli.arguments import json_object
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.files import taking_turns
from lm_eval_reasoning.plugin.config import comma_separated

# The systems that read the best k facts once. The k of knnlm counts tokens, and dsp searches again.
_MODELS = ("rag", "fid", "atlas", "realm")


def main(arguments: list[str]) -> None:
    given = _parser().parse_args(arguments)
    folder = given.output_path.expanduser()
    run = None if given.report_only else _planned(given, folder)
    # Two runs would otherwise mix their logs. Under accelerate, only the first process writes.
    writes = os.environ.get("RANK", "0") == "0" and (run or folder.is_dir())
    turn = taking_turns(folder / ".blame.lock", f"Another blame is running in {folder}")
    with turn if writes else nullcontext():
        if not run or run():
            from lm_eval_reasoning.runs.blame.report import report

            print(report(folder, given.metric))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="lm-eval-reasoning blame",
        description="Run one reader on the single fact, the gold facts and retrieved facts, and "
        "split its loss between the reader and the retriever. The same command resumes.",
    )
    add = parser.add_argument
    add("--model", default="rag", choices=_MODELS)
    add("--model_args", type=json_object, default={}, help="such as pretrained=NAME,retriever=bm25")
    add("--tasks", default="entailmentbank_qa", help="one task (default: %(default)s)")
    add("--k", nargs="+", default=["1,3,5,10,25"], help="numbers of facts (default: 1,3,5,10,25)")
    add("--output_path", type=Path, required=True, help="the folder for logs, numbers and figures")
    add("--gold", choices=("complete", "published"), default="complete", help="which gold facts")
    add("--metric", help="for the table, the lost questions and the figures (default: the first)")
    add("--report_only", action="store_true", help="report on a finished run, with no model")
    add("--limit", type=int, help="use only this many rows")
    add("--metadata", type=json_object, default={}, help="task options, as JSON")
    add("--seed", type=int, default=1234, help="for sampling and few-shot examples")
    as_in_lm_eval = parser.add_argument_group("as in lm_eval").add_argument
    as_in_lm_eval("--device", default="cuda:0")
    as_in_lm_eval("--batch_size", default=1)
    as_in_lm_eval("--include_path")
    as_in_lm_eval("--system_instruction")
    as_in_lm_eval("--gen_kwargs", type=json_object)
    as_in_lm_eval("--num_fewshot", type=int)
    as_in_lm_eval("--apply_chat_template", action="store_true")
    return parser


def _planned(given: argparse.Namespace, folder: Path) -> Callable[[], bool]:
    """Checks everything, and returns the run."""
    ks = [word.strip() for word in comma_separated(given.k)]
    if not ks or not all(k.isdecimal() and int(k) > 0 for k in ks):
        raise UserError("--k takes whole numbers from 1, such as --k 1,3,5,10,25.")
    if given.limit is not None and given.limit < 1:
        raise UserError("--limit takes a number of rows, 1 or more.")
    model_args = given.model_args
    if "k" in model_args:
        raise UserError("blame runs several k. Remove k= from --model_args, and use --k.")
    if "index" in model_args:
        raise UserError("blame ranks each question's own facts. Remove index= from --model_args.")
    from lm_eval_reasoning.plugin.config import merge_metadata
    from lm_eval_reasoning.plugin.launch import load_tasks, task_manager
    from lm_eval_reasoning.runs.blame import conditions

    patterns = comma_separated(given.tasks)
    manager = task_manager(patterns, include_path=given.include_path)
    names = list(load_tasks(patterns, given.metadata, given.include_path))
    if len(names) > 1:
        raise UserError(f"blame takes one task at a time. Choose among {', '.join(names)}.")

    def load_task(options: dict[str, Any]) -> Any:
        metadata = merge_metadata(given.metadata, {names[0]: options})
        return load_tasks(names, metadata, given.include_path)[names[0]]

    def load_model() -> Any:
        import lm_eval.models  # noqa: F401  (fills the registry)
        from lm_eval.api.registry import get_model

        flags = {"device": given.device, "batch_size": given.batch_size}
        return get_model(given.model).create_from_arg_obj(flags | model_args)

    planned = conditions.plan(load_task, [int(k) for k in ks], given.gold, given.limit)
    conditions.check_metric(planned, given.metric)
    return partial(
        conditions.run,
        planned,
        load_model,
        folder,
        task_manager=manager,
        model_args=model_args,
        gen_kwargs=given.gen_kwargs,
        num_fewshot=given.num_fewshot,
        apply_chat_template=given.apply_chat_template,
        system_instruction=given.system_instruction,
        torch_random_seed=given.seed,
        fewshot_random_seed=given.seed,
    )
