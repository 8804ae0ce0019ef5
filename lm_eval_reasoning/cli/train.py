"""`lm-eval-reasoning train`."""

import argparse
import json
import os
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lm_eval_reasoning.cli.arguments import json_object
from lm_eval_reasoning.errors import UserError

if TYPE_CHECKING:
    from lm_eval_reasoning.training.folder import RunFolder
    from lm_eval_reasoning.training.recipe import Recipe


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="lm-eval-reasoning train",
        description="Fine-tune a baseline, and keep its best checkpoint by dev F1. The same "
        "command resumes. For several GPUs: accelerate launch -m lm_eval_reasoning train ...",
    )
    add = parser.add_argument
    add("recipe", help="a YAML file, or a shipped recipe such as nli4ct-flan-t5 or romqa-binary")
    add("--output_path", type=Path, required=True, help="the run's folder")
    add(
        "--set", type=json_object, default={}, help="changes to the recipe: JSON, or name=value,..."
    )
    given = parser.parse_args(arguments)
    from lm_eval_reasoning.training.folder import RunFolder
    from lm_eval_reasoning.training.recipe import read_recipe

    recipe, folder = read_recipe(given.recipe, given.set), RunFolder(given.output_path.expanduser())
    folder.check(recipe)
    if not folder.finished:
        train_task, dev_task = (_task(recipe, split) for split in ("train", "dev"))
        from lm_eval_reasoning.training.trainer import train

        train(recipe, train_task, dev_task, folder)
    if os.environ.get("RANK", "0") == "0":
        _print_outcome(recipe, folder)


def _task(recipe: "Recipe", split: str) -> Any:
    from lm_eval_reasoning.plugin.launch import load_tasks

    if not recipe.task.startswith(("nli4ct", "romqa")):
        raise UserError(f"task: {recipe.task} has no training split. Name a RoMQA or NLI4CT task.")
    task, *others = load_tasks([recipe.task], recipe.task_metadata(split)).values()
    if others:
        raise UserError(f"task: {recipe.task} stands for several. Name one, such as {task.name}.")
    return task


def _print_outcome(recipe: "Recipe", folder: "RunFolder") -> None:
    from lm_eval_reasoning.training.folder import best_point

    curves = folder.read_curves()
    for title, point in (("Before training", curves[0]), ("Best", best_point(curves) or {})):
        scores = ", ".join(f"{name} {v:.4f}" for name, v in point.items() if name.startswith("dev"))
        print(f"{title}, step {point['step']}: {scores}")
    command = ["lm_eval", "--tasks", recipe.task]
    for flag, value in recipe.evaluation(folder.path).items():
        if value:
            command += [f"--{flag}", value if isinstance(value, str) else json.dumps(value)]
    print(f"Evaluate it with:\n  {shlex.join(command)}")
