"""Time a grid of 3 models x 4 tasks beside a shell loop of `lm_eval`, and compare their scores.

python benchmarks/grid.py [--limit 5] [--model hf-fast]

The loop has one call of stock `hf` for each model. Whole processes are timed.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml

TASKS = ["entailmentbank_qa", "strategyqa_qa", "entailmentbank_lm_task1", "strategyqa_lm"]
MODELS = {
    "flan": "pretrained=google/flan-t5-small",
    "distilgpt2": "pretrained=distilbert/distilgpt2",
    "smol": "pretrained=HuggingFaceTB/SmolLM2-135M-Instruct,dtype=float32",
}
MAX_NEW_TOKENS = 16


def timed(*command):
    began = time.perf_counter()
    subprocess.run([sys.executable, "-m", *map(str, command)], capture_output=True, check=True)
    return time.perf_counter() - began


def scores(folder):
    return {
        (path.relative_to(folder).parts[0], task, metric): value
        for path in folder.glob("*/*/results_*.json")
        for task, row in json.loads(path.read_text())["results"].items()
        for metric, value in row.items()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--limit", type=int, default=5)
    parser.add_argument("--model", default="hf-fast", help="the grid's")
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        grid = {
            "tasks": TASKS,
            "limit": asked.limit,
            "model": asked.model,
            "gen_kwargs": {"max_gen_toks": MAX_NEW_TOKENS},
            "models": [{"name": name, "model_args": given} for name, given in MODELS.items()],
        }
        (folder / "grid.yaml").write_text(yaml.safe_dump(grid))
        batch = [
            "lm_eval_reasoning",
            "batch",
            folder / "grid.yaml",
            "--output_path",
            folder / "grid",
        ]
        ours, again = timed(*batch), timed(*batch)
        print(f"batch            {ours:6.1f} s\nbatch, unchanged {again:6.1f} s", flush=True)
        loop = sum(
            timed(
                *("lm_eval", "--model", "hf", "--model_args", given, "--tasks", ",".join(TASKS)),
                *("--limit", asked.limit, "--gen_kwargs", f"max_gen_toks={MAX_NEW_TOKENS}"),
                *("--log_samples", "--output_path", folder / "loop" / name),
            )
            for name, given in MODELS.items()
        )
        print(f"loop of lm_eval  {loop:6.1f} s\n{loop / ours:.2f}x")
        found, expected = scores(folder / "grid"), scores(folder / "loop")
    differing = [key for key in found | expected if found.get(key) != expected.get(key)]
    print(f"{len(differing)} of {len(expected)} values differ", *differing, sep="\n")


if __name__ == "__main__":
    main()
