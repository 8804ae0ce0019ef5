"""Programs a second: the sandbox, warm and cold, against a new `python -I` for each program.

    LM_EVAL_REASONING_DATA=DIR python benchmarks/sandbox.py

Both sides use every core. The peer is unconfined, so give it no other programs than
the pinned public ones and those below.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from lm_eval_reasoning.scorers.programs import extract_code
from lm_eval_reasoning.scorers.sandbox import WarmParents, run_programs

TORA = (
    "microsoft/ToRA/src/outputs/llm-agents/tora-code-34b-v1.0/gsm8k/"
    "test_tora_-1_seed0_t0.0_s0_e1319.jsonl"
)
# Competition-style work, where SymPy's own computing weighs more.
HEAVIER = [
    "print(solve(Eq(sqrt(x + {n}), 7), x))",
    "print(simplify((x**3 - {n}**3) / (x - {n})))",
    "print(expand((2 * x + {n}) ** 6).coeff(x, 3))",
    "print(summation(x**2, (x, 1, {n})))",
    "print(solve([x + y - {n}, x * y - 6], [x, y]))",
    "print(len(divisors(factorial(9) * {n})))",
    "print(Matrix([[{n}, 1, 0], [2, 3, 1], [0, 1, 4]]).det())",
    "print(limit(sin({n} * x) / x, x, 0))",
]


def workloads(data: Path, count: int) -> dict[str, list[str]]:
    """No two programs are the same text, so running identical ones once gains nothing."""
    rows = map(json.loads, (data / TORA).read_text().splitlines())
    written = [extract_code(row["code"][0]) for row in rows]
    plain = [program for program in written if "import" not in program]
    symbolic = [program for program in written if "sympy" in program]
    start = "from sympy import *\nx, y = symbols('x y')\n"
    return {
        "plain": [f"{plain[n % len(plain)]}\n# {n}" for n in range(count)],
        "SymPy": [f"{symbolic[n % len(symbolic)]}\n# {n}" for n in range(count)],
        "SymPy, heavier": [start + HEAVIER[n % len(HEAVIER)].format(n=n + 2) for n in range(count)],
    }


def run_unconfined(program: str) -> str:
    command = [sys.executable, "-I", "-c", program]
    return subprocess.run(command, capture_output=True, text=True, timeout=60).stdout


def timed_batch(programs: list[str], parents: WarmParents | None) -> tuple[float, list[str]]:
    started = time.perf_counter()
    results = run_programs(programs, parents=parents)
    return len(programs) / (time.perf_counter() - started), [result.stdout for result in results]


def compare(name: str, programs: list[str], peer_count: int, parents: WarmParents) -> None:
    cold, cold_output = timed_batch(programs, None)
    warm, warm_output = timed_batch(programs, parents)
    sample = programs[:peer_count]  # the peer has no start-up to spread over a batch
    started = time.perf_counter()
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        printed = list(pool.map(run_unconfined, sample))
    peer = len(sample) / (time.perf_counter() - started)
    if warm_output != cold_output or printed != cold_output[:peer_count]:
        sys.exit(f"{name}: the outputs differ")
    rates = " | ".join(f"{rate:.0f} ({rate / peer:.1f}x)" for rate in (warm, cold))
    print(f"| {name} | {len(programs)} | {rates} | {peer:.1f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--counts", type=int, nargs="+", default=[20, 300], help="batch sizes")
    parser.add_argument("--only", help="the name of one workload")
    arguments = parser.parse_args()
    data = Path(os.environ["LM_EVAL_REASONING_DATA"])
    parents = WarmParents()
    run_programs(["", "import sympy"], parents=parents)  # a task does this during generation
    print("| Programs | Batch | Warm | With start-up | `python -I` |\n|---|---|---|---|---|")
    for count in arguments.counts:
        for name, programs in workloads(data, count).items():
            if arguments.only in (None, name):
                compare(name, programs, count if name == "plain" else 20, parents)


if __name__ == "__main__":
    main()
