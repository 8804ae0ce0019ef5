"""`lm-eval-reasoning data`."""

import argparse

from lm_eval_reasoning.cli.arguments import json_object
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.plugin.config import comma_separated


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="lm-eval-reasoning data",
        description="Download and check the data of tasks, so that they later run offline. "
        "It can also count their labels and measure their prompts.",
    )
    add = parser.add_argument
    add("tasks", nargs="+", help="task, family or group names, or wildcards")
    add("--metadata", type=json_object, default={}, help="task options, as JSON")
    add("--include_path", help="a folder of your own task files")
    add("--stats", action="store_true", help="count the labels")
    add("--tokenizer", help="a hub id or a folder: count the labels, and each prompt's tokens")
    add("--max_length", type=int, help="count the prompts over this (default: the tokenizer's)")
    add("--num_fewshot", type=int, help="measure prompts with this many examples")
    add("--limit", type=int, help="count only the first documents")
    given = parser.parse_args(arguments)
    if any(number is not None and number < 1 for number in (given.limit, given.max_length)):
        raise UserError("--limit and --max_length must be 1 or more.")
    if (given.max_length or given.num_fewshot) and not given.tokenizer:
        raise UserError("--max_length and --num_fewshot are about tokens. Add --tokenizer NAME.")
    from lm_eval_reasoning.plugin.launch import load_tasks
    from lm_eval_reasoning.runs.profile import load_tokenizer, profile

    names = comma_separated(given.tasks)
    tasks = load_tasks(names, given.metadata, given.include_path, upstream_too=True)
    tokenizer = load_tokenizer(given.tokenizer, given.max_length) if given.tokenizer else None
    for name, task in tasks.items():
        print(f"{name}: {len(task.eval_docs):,} rows")
        for path, facts in getattr(task, "data_files", {}).items():
            print(f"  {path}  sha256 {facts['sha256']}{'' if facts['pinned'] else ' (unpinned)'}")
        if given.stats or tokenizer:
            for line in profile(task, tokenizer, given.num_fewshot, given.limit).lines():
                print(f"  {line}")
