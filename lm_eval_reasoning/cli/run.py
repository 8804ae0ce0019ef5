"""`lm-eval-reasoning run`."""

import argparse

from lm_eval_reasoning.errors import UserError


def main(arguments: list[str]) -> None:
    from lm_eval._cli.run import Run

    subparsers = argparse.ArgumentParser(prog="lm-eval-reasoning").add_subparsers()
    Run.create(subparsers)
    parser = subparsers.choices["run"]
    parser.usage = "lm-eval-reasoning run --model MODEL --model_args ARGS --tasks TASKS [options]"
    parser.epilog = "With --output_path, generations are kept there, and the same command resumes."
    try:
        flags = parser.parse_args(arguments)
    except ValueError as error:
        raise UserError(str(error)) from None
    from lm_eval_reasoning.plugin.command import run_harness

    run_harness(flags)
