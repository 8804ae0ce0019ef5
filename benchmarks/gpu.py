"""Time `hf-fast` beside `hf` on a GPU, with random bfloat16 models. Loading is not counted.

    python benchmarks/gpu.py [llama-1b] [llama-8b] [t5-large] [--scales 1 10]

A random model almost never ends its text, so `hf` loses no time on rows that have finished.
`hf` also runs without cuDNN's attention, which would be compiled again at every step.
"""

import argparse
import tempfile
import time
from functools import partial

import torch
import transformers
from lm_eval import evaluator
from lm_eval.models.huggingface import HFLM
from sampling import MODEL, WORKLOADS, requests_for

from lm_eval_reasoning.engines.hf.kernels import without_cudnn_attention
from lm_eval_reasoning.engines.nli import SMALL_NLI_MODEL
from lm_eval_reasoning.models.hf_fast import FastHF
from lm_eval_reasoning.plugin.launch import task_manager

LLAMA = {"vocab_size": 49152, "num_attention_heads": 32, "num_key_value_heads": 8}
LLAMA |= {"max_position_embeddings": 4096}
T5 = {"d_model": 1024, "d_ff": 2816, "num_layers": 24, "num_decoder_layers": 24, "num_heads": 16}
# Each model's tokenizer, its sizes, and the batch of `hf` for writing and for ranking.
MODELS = {
    "llama-1b": (MODEL, (2048, 8192, 16), 480, 16),
    "llama-8b": (MODEL, (4096, 14336, 32), 160, 16),
    "t5-large": ("google/flan-t5-small", None, 340, 64),
}
# The documents at scale 1.
TASKS = {
    "llama-1b": {"nli4ct_test": 100, "dynamicqa_temporal": 10},
    "llama-8b": {"nli4ct_test": 50},
    "t5-large": {"nli4ct_test": 100, "entailmentbank_qa": 34},
}


def random_model(name, device):
    source, sizes, *_ = MODELS[name]
    if sizes:
        names = ("hidden_size", "intermediate_size", "num_hidden_layers")
        config = transformers.LlamaConfig(**LLAMA, **dict(zip(names, sizes, strict=True)))
        kind = transformers.AutoModelForCausalLM
    else:
        config = transformers.AutoConfig.from_pretrained(source, **T5)
        kind = transformers.AutoModelForSeq2SeqLM
    torch.manual_seed(0)
    with torch.device(device):
        model = kind.from_config(config, dtype=torch.bfloat16).eval()
    return model, transformers.AutoTokenizer.from_pretrained(source)


def save_random_nli(folder):
    config = transformers.AutoConfig.from_pretrained(SMALL_NLI_MODEL)
    transformers.AutoModelForSequenceClassification.from_config(config).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(SMALL_NLI_MODEL).save_pretrained(folder)


def write(workload, scale, lm):
    lm.generate_until(requests_for(workload, 0, scale), disable_tqdm=True)


def evaluate(task, limit, nli, lm):
    manager = task_manager([task], {"nli_model": nli} if task.startswith("dynamicqa") else {})
    evaluator.simple_evaluate(
        lm, tasks=[task], task_manager=manager, limit=limit, bootstrap_iters=0
    )


def measured(work, lm):
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    began = time.perf_counter()
    with without_cudnn_attention():
        work(lm)
    return time.perf_counter() - began, torch.cuda.max_memory_allocated() / 2**30


def compare(name, scales, nli, device="cuda"):
    model, tokenizer = random_model(name, device)
    *_, writing_batch, ranking_batch = MODELS[name]
    fast = FastHF(model, tokenizer=tokenizer)
    writing, ranking = (
        HFLM(model, tokenizer=tokenizer, batch_size=size) for size in (writing_batch, ranking_batch)
    )
    for lm in (writing, fast):
        for task in TASKS[name]:
            measured(partial(evaluate, task, 2, nli), lm)
    for scale in scales:
        works = {w: partial(write, w, scale) for w in WORKLOADS if name.startswith("llama")}
        works |= {t: partial(evaluate, t, count * scale, nli) for t, count in TASKS[name].items()}
        for what, work in works.items():
            ours, our_peak = measured(work, fast)
            stock, peak = measured(work, ranking if what == "nli4ct_test" else writing)
            print(
                f"{name:9} {what:19} x{scale:<3} hf {stock:5.1f} s {peak:5.1f} GiB   "
                f"hf-fast {ours:5.1f} s {our_peak:5.1f} GiB   {stock / ours:4.1f}x",
                flush=True,
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS), help=", ".join(MODELS))
    parser.add_argument("--scales", nargs="+", type=int, default=[1, 10])
    options = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("this needs a CUDA GPU")
    evaluator.add_env_info = lambda results: None  # describing the machine takes seconds
    with tempfile.TemporaryDirectory() as nli:
        save_random_nli(nli)
        for name in options.models:
            compare(name, options.scales, nli)


if __name__ == "__main__":
    main()
