"""Reproduce the figures of the docs, page by page.

    python benchmarks/all.py [PAGE ...] [--list] [--output_path DIR]

Everything takes an hour or two on 2 cores. Or name the pages that you want, such as `debate`. Each
command's output is saved in a file named after its page. A command that lacks its peer (vLLM,
math-verify) or a GPU is reported, and the rest go on.
"""

import argparse
import shlex
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
OURS = "-m lm_eval_reasoning"
BASE = "pretrained=google/flan-t5-base"
MINILM = "retriever=sentence-transformers/all-MiniLM-L6-v2"
RUN = f"{OURS} run --output_path OUT/runs"
FINE_TUNE = "pretrained=google/flan-t5-small,epochs=1,max_length=256,learning_rate=0.001"

# The arguments of `python`. OUT stands for the output folder.
PAGES = {
    "blame": [
        f"{OURS} blame --tasks entailmentbank_qa --k 1,3,5,10,25 --output_path OUT/blame "
        f"--model_args {BASE},{MINILM},max_length=2048 --metric paper_f1"
    ],
    "corpus-retrieval": [
        "benchmarks/index.py --kinds flat ivfpq",
        "benchmarks/index.py --passages 100000 --kinds hnsw",
        "benchmarks/index.py --passages 200000 --kinds bm25",
    ],
    "debate": ["benchmarks/debate.py"],
    "dynamicqa": [
        "benchmarks/dynamicqa.py speed",
        "benchmarks/dynamicqa.py speed --partition static --questions 20",
        "benchmarks/dynamicqa.py speed --partition disputable --questions 20",
        "benchmarks/dynamicqa.py speed --questions 1 --script",
        "benchmarks/dynamicqa.py memory",
    ],
    "gpu": ["benchmarks/gpu.py"],
    "grids": ["benchmarks/grid.py"],
    "math-checker": [
        "benchmarks/math_checker.py --pairs ../shared/golden/math-pairs.jsonl",
        "benchmarks/math_checker.py --disagreements",
        "benchmarks/math_checker.py --voting",
    ],
    "nli4ct": [f"{RUN} --model tfidf --tasks nli4ct_dev"],
    "performance": [
        "benchmarks/rag.py",
        "benchmarks/sampling.py hf:16 hf-fast",
        "benchmarks/sampling.py hf:8 hf:48 --workloads voting",
        "benchmarks/sampling.py vllm vllm-fast hf-fast --workloads voting greedy",
        "benchmarks/sampling.py vllm hf-fast --workloads voting greedy --start 900 --scale 3",
        "benchmarks/resume.py",
        "benchmarks/overhead.py",
        "benchmarks/features.py",
    ],
    "prepare": ["benchmarks/romqa.py OUT/romqa prepare --documents 50000"],
    "report": ["benchmarks/report.py"],
    "rescore": ["benchmarks/rescore.py"],
    "retrieval-reasoning": [
        f"{RUN} --model hf-fast --model_args {BASE} --tasks strategyqa_qa,entailmentbank_lm_task1",
        f"{RUN} --model rag --model_args {BASE},{MINILM},max_length=2048 --tasks entailmentbank_qa",
        f"{RUN} --model hf-fast --model_args {BASE},max_length=2048 --tasks entailmentbank_qa "
        "--metadata fact_type=single_fact",
        "benchmarks/rag.py",
        "benchmarks/retrieval_reasoning.py --rows 16 ranking fid",
        "benchmarks/retrieval_reasoning.py --rows 8 knnlm",
    ],
    "romqa": [
        "benchmarks/romqa.py OUT/romqa load",
        "benchmarks/romqa.py OUT/romqa run",
        "benchmarks/romqa.py OUT/romqa load --questions 300 --peer",
    ],
    "sandbox": ["benchmarks/sandbox.py --counts 20 300 1000"],
    "training": [
        f"{OURS} train nli4ct-flan-t5 --output_path OUT/tuned --set {FINE_TUNE},validate_every=54"
    ],
}


def succeeds(command, output, log):
    words = [word.replace("OUT/", f"{output}/") for word in shlex.split(command)]
    done = subprocess.run([sys.executable, *words], cwd=ROOT, stdout=subprocess.PIPE, text=True)
    print(done.stdout, flush=True)
    log.write(f"$ python {command}\n{done.stdout}\n")
    return done.returncode == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pages", nargs="*", default=list(PAGES), help=", ".join(PAGES))
    parser.add_argument("--list", action="store_true", help="only print the commands")
    parser.add_argument("--output_path", type=Path, default=Path("out/figures"))
    arguments = parser.parse_args()
    if unknown := set(arguments.pages) - PAGES.keys():
        parser.error(f"no page {min(unknown)} has figures. Choose from: {', '.join(PAGES)}")
    output, failed = arguments.output_path.resolve(), []
    for page in arguments.pages:
        print(f"docs/{page}.md", *(f"  python {command}" for command in PAGES[page]), sep="\n")
        if not arguments.list:
            output.mkdir(parents=True, exist_ok=True)
            with (output / f"{page}.txt").open("w", buffering=1) as log:
                failed += [command for command in PAGES[page] if not succeeds(command, output, log)]
    if failed:
        sys.exit("\n  python ".join(["These failed:", *failed]))


if __name__ == "__main__":
    main()
