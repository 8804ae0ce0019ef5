"""Kill a sampled run half-way, run the same command again, and compare with an unbroken run.

python benchmarks/resume.py
"""

import json
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path

QUESTIONS, SAMPLES = 32, 8
FLAGS = (
    "run --model hf-fast --model_args pretrained=HuggingFaceTB/SmolLM2-135M-Instruct,dtype=float32 "
    f"--tasks llemma_gsm8k --limit {QUESTIONS} --metadata majority_voting={SAMPLES} "
    "--gen_kwargs max_gen_toks=16 --log_samples --output_path"
)


def start(folder):
    command = [sys.executable, "-m", "lm_eval_reasoning", *FLAGS.split(), str(folder)]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def stored(folder):
    uri = f"file:{folder}/generations.sqlite?mode=ro"
    with suppress(sqlite3.OperationalError), closing(sqlite3.connect(uri, uri=True)) as database:
        return database.execute("SELECT count(*) FROM entries").fetchone()[0]
    return 0


def finish(folder):
    began = time.perf_counter()
    if start(folder).wait():
        sys.exit(f"This failed: lm-eval-reasoning {FLAGS} DIR")
    seconds = time.perf_counter() - began
    log = next(folder.glob("*/samples_*.jsonl")).read_text().splitlines()
    return seconds, [text for line in log for text in json.loads(line)["resps"][0]]


def main(scratch):
    whole, expected = finish(scratch / "unbroken")
    run = start(scratch / "killed")
    while run.poll() is None and stored(scratch / "killed") < QUESTIONS * SAMPLES / 2:
        time.sleep(0.2)
    run.kill()
    run.wait()
    kept = stored(scratch / "killed")
    rest, resumed = finish(scratch / "killed")
    start_up, _ = finish(scratch / "killed")
    print(f"unbroken {whole:.1f} s; resumed with {kept} samples kept {rest:.1f} s")
    print(f"with every sample stored {start_up:.1f} s")
    equal = sum(a == b for a, b in zip(expected, resumed, strict=True))
    print(f"{equal} of {len(expected)} samples equal; {stored(scratch / 'killed')} in the store")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
