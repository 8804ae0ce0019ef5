"""Time everything but the model, through each interface, at one size and at ten times that.

    python benchmarks/overhead.py [python] [commands] [--documents 30]

The harness's `dummy` model answers at once, so what is left is loading data, building prompts,
scoring and writing.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, redirect_stderr
from io import StringIO
from pathlib import Path

TASKS = [
    "entailmentbank_qa",
    "entailmentbank_lm",
    "strategyqa_qa",
    "dynamicqa_temporal",
    "nli4ct_test",
    "nli4ct_test_gen",
    "llemma_math_500",
    "llemma_gsm8k",
    "python_gsm8k",
]
OPTIONS = {"num_samples": 0}


@contextmanager
def timed(seconds):
    before = time.perf_counter()
    yield
    seconds.append(time.perf_counter() - before)


def show(what, seconds):
    print(f"{what:<28}" + "".join(f"{value:9.2f}" for value in seconds), flush=True)


def in_python(sizes):
    from lm_eval import evaluator

    from lm_eval_reasoning.plugin.launch import task_manager

    manager = task_manager(TASKS, OPTIONS)
    evaluator.add_env_info = lambda results: None  # the same for every task
    for task in TASKS:
        seconds = []
        # The first run pays for imports.
        for size in [1, *sizes]:
            with timed(seconds), redirect_stderr(StringIO()):
                evaluator.simple_evaluate(
                    "dummy",
                    tasks=[task],
                    task_manager=manager,
                    limit=size,
                    confirm_run_unsafe_code=True,
                )
        show(task, seconds[1:])


def commands(folder, size):
    ours, grid = [sys.executable, "-m", "lm_eval_reasoning"], folder / "grid.yaml"
    settings = {"tasks": TASKS, "limit": size, "metadata": OPTIONS, "models": [{"model": "dummy"}]}
    grid.write_text(json.dumps(settings | {"confirm_run_unsafe_code": True}))
    flags = ["--model=dummy", f"--tasks={','.join(TASKS)}", f"--limit={size}", "--log_samples"]
    flags += [f"--metadata={json.dumps(OPTIONS)}", "--confirm_run_unsafe_code"]
    return {
        "lm_eval": [sys.executable, "-m", "lm_eval", *flags, f"--output_path={folder}/stock"],
        "run": [*ours, "run", *flags, f"--output_path={folder}/run"],
        "batch": [*ours, "batch", grid, f"--output_path={folder}/batch"],
        "rescore": [*ours, "rescore", folder / "run", "--confirm_run_unsafe_code"],
        "report": [*ours, "report", folder / "batch"],
        "data --stats": [*ours, "data", *TASKS, "--stats", f"--limit={size}"],
        "--help": [*ours, "--help"],
    }


def as_commands(sizes):
    seconds = {}
    for size in sizes:
        with tempfile.TemporaryDirectory() as folder:
            for name, command in commands(Path(folder), size).items():
                with timed(seconds.setdefault(name, [])):
                    done = subprocess.run(command, capture_output=True, text=True)
                if done.returncode:
                    sys.exit(f"{name} failed:\n{done.stderr[-2000:]}")
    for name, own in seconds.items():
        show(name, own)


def main():
    topics = {"python": in_python, "commands": as_commands}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("topics", nargs="*", default=list(topics))
    parser.add_argument("--documents", type=int, default=30, help="of each task")
    arguments = parser.parse_args()
    sizes = [arguments.documents, 10 * arguments.documents]
    print(f"{'documents of each task':<28}" + "".join(f"{size:9}" for size in sizes))
    for topic in arguments.topics:
        topics[topic](sizes)


if __name__ == "__main__":
    main()
