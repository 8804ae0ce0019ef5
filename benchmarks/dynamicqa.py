"""DynamicQA's scores and speed beside a script of the original's calls, and its peak memory.

    LM_EVAL_REASONING_DATA=DIR python benchmarks/dynamicqa.py speed
    LM_EVAL_REASONING_DATA=DIR python benchmarks/dynamicqa.py speed --questions 1 --script
    LM_EVAL_REASONING_DATA=DIR python benchmarks/dynamicqa.py memory

Loading is left out of both sides' times. The original loads its language model six times.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from itertools import permutations

import torch
import transformers
from lm_eval import evaluator
from lm_eval.utils import make_table

from lm_eval_reasoning.engines.nli import SMALL_NLI_MODEL
from lm_eval_reasoning.models.hf_fast import FastHF
from lm_eval_reasoning.plugin.launch import task_manager

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ROWS = {"static": 2500, "temporal": 2495, "disputable": 694}
SAMPLES = 10


class PlainScript:
    """One call at a time: 44 generations, 63 scoring passes and 360 NLI passes a question."""

    def __init__(self):
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
        self.model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
        self.nli_tokenizer = transformers.AutoTokenizer.from_pretrained(SMALL_NLI_MODEL)
        self.nli = transformers.AutoModelForSequenceClassification.from_pretrained(SMALL_NLI_MODEL)

    def question(self, unaided, original, replaced):
        """The single answer to each prompt. The little arithmetic on the results is left out."""
        drawn = {}
        for prompt in (unaided, original, unaided, replaced):
            answer = self.generate(prompt, do_sample=False)
            samples = [
                self.generate(prompt, do_sample=True, temperature=0.5, output_logits=True)
                for _ in range(SAMPLES)
            ]
            for premise, hypothesis in permutations(samples, 2):
                self.nli(**self.nli_tokenizer(premise, hypothesis, return_tensors="pt"))
            drawn[prompt] = answer, samples
        for prompt, (answer, samples) in drawn.items():
            for text in [prompt + answer, *(prompt + sample for sample in samples), *samples]:
                tokens = self.tokenizer(text or " ", return_tensors="pt").input_ids
                with torch.no_grad():
                    self.model(tokens, labels=tokens, output_hidden_states=True)
        return [answer for answer, _ in drawn.values()]

    def generate(self, prompt, **settings):
        inputs = self.tokenizer(prompt, return_tensors="pt")
        output = self.model.generate(
            **inputs, max_new_tokens=20, return_dict_in_generate=True, **settings
        )
        new_tokens = output.sequences[0, inputs.input_ids.shape[1] :]
        return self.tokenizer.decode(new_tokens, skip_special_tokens=True)


def evaluate(model, partition, questions, **settings):
    """Evenly spaced rows, since the files keep like questions together."""
    task, step = f"dynamicqa_{partition}", ROWS[partition] // questions
    manager = task_manager([task], {"nli_model": SMALL_NLI_MODEL})
    samples = {task: [step * place for place in range(questions)]}
    results = evaluator.simple_evaluate(
        model, tasks=[task], task_manager=manager, samples=samples, **settings
    )
    return results, results["samples"][task]


def speed(partition, questions, with_script):
    model = FastHF(MODEL, device="cpu", dtype="float32")
    evaluator.add_env_info = lambda results: None  # describing the machine takes seconds
    evaluate(model, partition, 1, gen_kwargs="max_gen_toks=1")  # loads the NLI model
    started = time.perf_counter()
    results, rows = evaluate(model, partition, questions, apply_chat_template=True)
    ours = (time.perf_counter() - started) / questions
    print(make_table(results))
    print(f"hf-fast: {ours:.2f} s a question", flush=True)
    if not with_script:
        return
    script = PlainScript()
    started = time.perf_counter()
    for row in rows:
        answers = script.question(*(request["prompt"] for request in row["trace"]["requests"]))
        if answers != [texts[0] for texts in row["resps"]]:
            sys.exit(f"question {row['doc_id']}: the single answers differ")
    plain = (time.perf_counter() - started) / questions
    print(f"plain script: {plain:.1f} s a question, {plain / ours:.1f}x as long")


def save_tiny(name, loader, folder):
    """One narrow random layer. The vocabulary, and so the size of a vector, stays real."""
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
    heads = {"num_attention_heads": 1, "num_key_value_heads": 1, "head_dim": 16}
    config = transformers.AutoConfig.from_pretrained(name, **sizes, **heads)
    torch.manual_seed(0)
    loader.from_config(config, dtype=torch.float32).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(name).save_pretrained(folder)


def memory(partition, counts):
    with tempfile.TemporaryDirectory() as folder:
        save_tiny(MODEL, transformers.AutoModelForCausalLM, f"{folder}/lm")
        save_tiny(SMALL_NLI_MODEL, transformers.AutoModelForSequenceClassification, f"{folder}/nli")
        for count in counts:
            flags = {
                "model": "hf-fast",
                "model_args": f"pretrained={folder}/lm",
                "device": "cpu",
                "tasks": f"dynamicqa_{partition}",
                "metadata": f'{{"nli_model": "{folder}/nli"}}',
                "gen_kwargs": "max_gen_toks=2",
                "limit": count,
                "output_path": f"{folder}/{count}",
            }
            command = [sys.executable, "-m", "lm_eval_reasoning", "run", "--log_samples"]
            command += [f"--{name}={value}" for name, value in flags.items()]
            run = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
            table = run.stdout.read()
            _, _, usage = os.wait4(run.pid, 0)
            if "coherent_persuasion" not in table:
                sys.exit(f"the run of {count} questions failed")
            print(f"{count} questions: {usage.ru_maxrss / 1024:.0f} MiB at the peak", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("topic", choices=["speed", "memory"])
    parser.add_argument("--partition", choices=ROWS, default="temporal")
    parser.add_argument("--questions", type=int, default=50)
    parser.add_argument("--script", action="store_true", help="time the plain script too")
    arguments = parser.parse_args()
    if arguments.topic == "speed":
        speed(arguments.partition, arguments.questions, arguments.script)
    else:
        memory(arguments.partition, [arguments.questions, 10 * arguments.questions])


if __name__ == "__main__":
    main()
