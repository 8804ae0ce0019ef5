"""`lm-eval-reasoning batch`."""

import argparse
import json
import os
import shlex
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lm_eval_reasoning.cli.arguments import json_object
from lm_eval_reasoning.errors import UserError

if TYPE_CHECKING:
    from lm_eval_reasoning.runs.grid.batch import Executor
    from lm_eval_reasoning.runs.grid.spec import Grid


def main(arguments: list[str]) -> int:
    given = _parser().parse_args(arguments)
    if not (given.output_path or given.dry_run):
        raise UserError("Name the folder for the results, as --output_path DIR.")
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        raise UserError("batch starts its own workers. Run it without accelerate or torchrun.")
    from lm_eval_reasoning.plugin.grid import harness
    from lm_eval_reasoning.runs.grid.batch import check_grid, run_grid
    from lm_eval_reasoning.runs.grid.spec import Grid
    from lm_eval_reasoning.runs.grid.summary import plan_lines, score_lines

    grid = Grid.read(given.grid)
    flags = {k: v for k, v in vars(given).items() if k in ("limit", "metadata") and v is not None}
    execute = _executor(given, grid)
    # With no folder, a dry run finds nothing done.
    output = Path(given.output_path or os.devnull).expanduser().resolve()
    if given.dry_run:
        plan = check_grid(grid, flags, harness(_train), output)
        print(*plan_lines(plan), sep="\n")
    else:
        plan = run_grid(grid, flags, harness(_train), output, execute)
        print(*score_lines(plan, output), sep="\n")
        print(f"Compare them with: lm-eval-reasoning report {shlex.quote(given.output_path)}")
    return int(any(cell.status == "failed" for cell in plan.listed.values()))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="lm-eval-reasoning batch",
        description="Run a grid of models, tasks, settings and seeds.",
        epilog="The same command again runs only what is missing, changed or failed.",
    )
    parser.add_argument("grid", help="a YAML file, or the name of a ready grid, such as nli4ct")
    parser.add_argument("--output_path", help="the folder for the results")
    parser.add_argument(
        "--dry-run", "--dry_run", action="store_true", help="check the grid and show the plan"
    )
    parser.add_argument("--limit", type=float, help="documents for each task, for a trial")
    parser.add_argument("--metadata", type=json_object, help="task options, as JSON")
    where = parser.add_mutually_exclusive_group()
    where.add_argument(
        "--ray",
        nargs="?",
        const="auto",
        metavar="HOST:PORT",
        help="run on a Ray cluster (default: the one that this machine belongs to)",
    )
    where.add_argument("--slurm", action="store_true", help="submit a Slurm job for each model")
    return parser


def _train(recipe: str, changes: dict[str, Any], folder: Path) -> None:
    from lm_eval_reasoning.cli import train

    train.main([recipe, "--output_path", str(folder), "--set", json.dumps(changes)])


def _executor(given: argparse.Namespace, grid: Grid) -> Executor:
    if given.ray:
        from lm_eval_reasoning.runs.grid.on_ray import run_on_ray

        return partial(run_on_ray, given.ray, grid.ray)
    if given.slurm:
        from lm_eval_reasoning.runs.grid.on_slurm import run_on_slurm

        return partial(run_on_slurm, grid.slurm)
    from lm_eval_reasoning.runs.grid.local import run_here

    return run_here
