"""Time `lm-eval-reasoning rescore` on MATH-500 with K samples a problem, start-up included.

    LM_EVAL_REASONING_DATA=DIR python benchmarks/rescore.py [K ...]

The samples are made up. Each is a reference solution of MATH with a final answer: 35% the gold, 30%
one of the problem's five favourite mistakes, 25% any gold of MATH with its numbers changed, and 10%
none. So distinct answers keep growing with K, which is the costly case.
"""

import json
import random
import re
import resource
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

from lm_eval_reasoning.contracts.record import Exchange, Record
from lm_eval_reasoning.data import llemma
from lm_eval_reasoning.data.llemma_rows import MathRow
from lm_eval_reasoning.data.sources import fetch
from lm_eval_reasoning.plugin.launch import load_tasks

TASK = "llemma_math_500"
TIME = "2000-01-01T00-00-00"
PEER_PROBLEMS = 2


def completions(doc, count, everything, rng):
    def stray():
        answer = rng.choice(everything)["answer"]
        return re.sub(r"\d+", lambda number: str(int(number[0]) + rng.randrange(30)), answer)

    favourites = [stray() for _ in range(5)]
    for number, draw in enumerate(rng.random() for _ in range(count)):
        working = f"Attempt {number}. " + rng.choice(everything)["solution"].replace("\\boxed", "")
        if draw < 0.1:
            yield working
        else:
            answer = doc["answer"] if draw < 0.45 else rng.choice(favourites)
            answer = stray() if draw > 0.75 else answer
            yield f"{working}\nFinal Answer: The final answer is ${answer}$. "


def write_run(folder, count):
    task = load_tasks([TASK], {"majority_voting": count})[TASK]
    everything, rng = llemma.read_docs(fetch(llemma.MATH), MathRow), random.Random(0)
    log = folder / f"samples_{TASK}_{TIME}.jsonl"
    with log.open("w") as file:
        for number, doc in enumerate(task.eval_docs):
            texts = list(completions(doc, count, everything, rng))
            fields = Record(number, doc, [Exchange({}, texts)]).log_fields()
            file.write(json.dumps({"doc_id": number, "doc": doc} | fields) + "\n")
    results = {"configs": {TASK: task.dump_config()}}
    (folder / f"results_{TIME}.json").write_text(json.dumps(results))
    return log


def time_math_verify(log):
    """It only checks each sample against the gold, and holds no vote."""
    from math_verify import parse, verify

    with log.open() as file:
        rows = [json.loads(next(file)) for _ in range(PEER_PROBLEMS + 1)]
    checked = 0
    for number, row in enumerate(rows):
        if number == 1:  # the first problem warms its parser up
            start, checked = time.perf_counter(), 0
        gold = parse(f"${row['doc']['answer']}$")
        for text in row["resps"][0][:256]:
            verify(gold, parse(text))
            checked += 1
    print(f"math-verify, one core: {checked / (time.perf_counter() - start):,.0f} samples/s")


def main():
    for place, count in enumerate(map(int, sys.argv[1:] or [256, 2560])):
        with tempfile.TemporaryDirectory() as folder:
            log = write_run(Path(folder), count)
            command = [sys.executable, "-m", "lm_eval_reasoning", "rescore", folder]
            start = time.perf_counter()
            subprocess.run(command, check=True, capture_output=True)
            seconds = time.perf_counter() - start
            (results,) = Path(folder).glob("rescored/results_*.json")
            row = json.loads(results.read_text())["results"][TASK]
            peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
            print(
                f"500 x {count}, {log.stat().st_size / 1e6:.0f} MB: {seconds:.1f} s, "
                f"{500 * count / seconds:,.0f} samples/s, largest process {peak:.0f} MB, "
                f"pass_rate {row['pass_rate,none']:.3f}, unscored {row.get('unscored,none', 0)}",
                flush=True,
            )
            if not place and find_spec("math_verify"):
                time_math_verify(log)


if __name__ == "__main__":
    main()
