"""Time harness models on GSM8K, each in a process of its own. Model loading is not counted.

    python benchmarks/sampling.py hf:8 hf:16 hf-fast vllm vllm-fast

`hf:16` is `hf` with a batch size of 16. `hf-continuous` is transformers' own continuous batching.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SAMPLED = {"do_sample": True, "temperature": 0.6, "top_p": 0.95}
# Stock `vllm` samples at temperature 1 unless it is told otherwise.
GREEDY = {"do_sample": False, "temperature": 0.0}
# Questions, shots, samples a question, settings.
WORKLOADS = {
    "voting": (6, 8, 8, SAMPLED),
    "greedy": (32, 8, 1, GREEDY),
    "zero-shot": (16, 0, 1, GREEDY),
}


def gsm8k_questions():
    from lm_eval_reasoning.data.sources import Repository, fetch

    source = Repository(
        "openai/grade-school-math", "3101c7d5072418e28b9008a6636bde82a006892c"
    ).file(
        "grade_school_math/data/test.jsonl",
        "3730d312f6e3440559ace48831e51066acaca737f6eabec99bccb9e4b3c39d14",
    )
    return [json.loads(line)["question"] for line in fetch(source).read_text().splitlines()]


def requests_for(workload, start, scale):
    import lm_eval
    import yaml
    from lm_eval.api.instance import Instance

    count, shots, samples, settings = WORKLOADS[workload]
    task = Path(lm_eval.__file__).parent / "tasks/gsm8k/gsm8k-cot.yaml"
    exemplars = yaml.safe_load(task.read_text())["fewshot_config"]["samples"][:shots]
    prefix = "".join(f"Q: {shot['question']}\nA: {shot['target']}\n\n" for shot in exemplars)
    kwargs = {"until": ["Q:"], "max_gen_toks": 128, **settings}
    return [
        request
        for question in gsm8k_questions()[start : start + count * scale]
        for request in [Instance("generate_until", {}, (f"{prefix}Q: {question}\nA:", kwargs), 0)]
        * samples
    ]


def continuous_batching(lm, requests):
    """transformers' own continuous batching, with its prefix sharing. It has no stop strings."""
    from transformers import ContinuousBatchingConfig, GenerationConfig

    kwargs = requests[0].args[1]
    sampling = SAMPLED | {"top_k": 0} if kwargs["do_sample"] else {}
    config = GenerationConfig(
        max_new_tokens=kwargs["max_gen_toks"], eos_token_id=lm.eot_token_id, **sampling
    )
    prompts = [lm.tok_encode(request.args[0]) for request in requests]
    memory = ContinuousBatchingConfig(num_blocks=256, max_batch_tokens=1024)
    outputs = lm.model.generate_batch(prompts, config, memory).values()
    return [lm.tok_decode(output.generated_tokens).split("Q:")[0] for output in outputs]


def measure(options):
    import torch
    from lm_eval.api.instance import Instance
    from lm_eval.api.registry import get_model

    torch.manual_seed(1234)
    name, _, batch_size = options.child.partition(":")
    arguments = {"pretrained": options.pretrained, "dtype": options.dtype}
    if name.startswith("vllm"):
        arguments |= {"max_model_len": 2048, "enforce_eager": options.device == "cpu"}
    else:
        arguments |= {"device": options.device, "batch_size": batch_size or "auto"}
    lm = get_model(name.removesuffix("-continuous"))(**arguments)
    if name == "hf-continuous":
        lm.generate_until = partial(continuous_batching, lm)
    warm_up = [("Hello", {"max_gen_toks": 2, **settings}) for settings in (GREEDY, SAMPLED)]
    lm.generate_until([Instance("generate_until", {}, args, 0) for args in warm_up])
    results = {}
    for workload in options.workloads:
        requests = requests_for(workload, options.start, options.scale)
        began = time.perf_counter()
        texts = lm.generate_until(requests)
        results[workload] = {
            "seconds": time.perf_counter() - began,
            "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
            "tokens": sum(len(lm.tok_encode(text)) for text in texts),
            "texts": texts,
        }
    Path(options.report).write_text(json.dumps(results))


def compare(options, folder):
    first = {}
    print("model      workload   seconds  tokens  peak MB  greedy texts equal to the first model's")
    for model in options.models:
        report = folder / "report.json"
        command = [sys.executable, *sys.argv, "--child", model, "--report", str(report)]
        child = subprocess.run(command, capture_output=True, text=True)
        if child.returncode:
            sys.exit(child.stderr)
        for workload, result in json.loads(report.read_text()).items():
            texts = first.setdefault(workload, result["texts"])
            equal = sum(a == b for a, b in zip(texts, result["texts"], strict=True))
            print(
                f"{model:10} {workload:10} {result['seconds']:7.1f} {result['tokens']:7} "
                f"{result['peak_mb']:8}  {'' if workload == 'voting' else f'{equal}/{len(texts)}'}",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--start", type=int, default=0, help="the first question")
    parser.add_argument("--scale", type=int, default=1, help="multiplies the number of questions")
    parser.add_argument("--pretrained", default=MODEL)
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--child", help=argparse.SUPPRESS)
    parser.add_argument("--report", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.child:
        measure(given)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            compare(given, Path(scratch))
