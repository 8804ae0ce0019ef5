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
    add("--include_path", help="a folder of your own task files")
    given = parser.parse_args(arguments)
    from lm_eval_reasoning.training.folder import RunFolder
    from lm_eval_reasoning.training.recipe import read_recipe

    recipe, folder = read_recipe(given.recipe, given.set), RunFolder(given.output_path.expanduser())
    folder.check(recipe)
    if not folder.finished:
        train_task, dev_task = _tasks(recipe, given.include_path)
        from lm_eval_reasoning.training.trainer import train

        train(recipe, train_task, dev_task, folder)
    if os.environ.get("RANK", "0") == "0":
        _print_outcome(recipe, folder, given.include_path)


def _tasks(recipe: Recipe, include_path: str | None) -> list[Any]:
    """The recipe's task on its train split and on its dev split."""
    from lm_eval_reasoning.plugin.launch import load_tasks, task_manager
    from lm_eval_reasoning.plugin.selection import is_ours, leaves, task_class
    from lm_eval_reasoning.tasks.trainable import TrainableTask

    manager = task_manager([recipe.task], None, include_path)
    specs = manager.match_tasks([recipe.task]) or [recipe.task]
    (name, config), *others = [p for s in specs for p in leaves(s, manager.task_index).items()]
    if not config:
        raise UserError(f"task: there is no file {recipe.task}. Check the path.")
    if not (is_ours(config) and issubclass(task_class(config), TrainableTask)):
        raise UserError(f"task: {recipe.task} has no training split. Name a RoMQA or NLI4CT task.")
    if others:
        raise UserError(f"task: {recipe.task} stands for several. Name one, such as {name}.")
    return [
        load_tasks(specs, recipe.task_metadata(split), include_path)[name]
        for split in ("train", "dev")
    ]


def _print_outcome(recipe: Recipe, folder: RunFolder, include_path: str | None) -> None:
    from lm_eval_reasoning.training.folder import best_point

    curves = folder.read_curves()
    for title, point in (("Before training", curves[0]), ("Best", best_point(curves) or {})):
        scores = ", ".join(f"{name} {v:.4f}" for name, v in point.items() if name.startswith("dev"))
        print(f"{title}, step {point['step']}: {scores}")
    command = ["lm_eval", "--tasks", recipe.task]
    for flag, value in (recipe.evaluation(folder.path) | {"include_path": include_path}).items():
        if value:
            command += [f"--{flag}", value if isinstance(value, str) else json.dumps(value)]
    print(f"Evaluate it with:\n  {shlex.join(command)}")
