"""Time `rag` on EntailmentBank beside a plain script, whole process against whole process.

python benchmarks/rag.py
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

READER = "google/flan-t5-small"
RETRIEVER = "sentence-transformers/all-MiniLM-L6-v2"


def plain_script(data_file):
    """What a researcher would write: one question at a time, on transformers alone."""
    import torch
    from transformers import AutoModel, AutoModelForSeq2SeqLM, AutoTokenizer

    from lm_eval_reasoning.scorers.qa import answer_metrics

    torch.set_grad_enabled(False)
    encoder, encoder_tokenizer = (c.from_pretrained(RETRIEVER) for c in (AutoModel, AutoTokenizer))
    reader, tokenizer = (c.from_pretrained(READER) for c in (AutoModelForSeq2SeqLM, AutoTokenizer))

    def embed(texts):
        inputs = encoder_tokenizer(texts, padding=True, truncation=True, return_tensors="pt")
        states = encoder(**inputs).last_hidden_state * inputs["attention_mask"][..., None]
        return torch.nn.functional.normalize(states.sum(1))

    scores = []
    for row in json.loads(Path(data_file).read_text()):
        best = (embed(row["facts"]) @ embed([row["question"]])[0]).topk(5).indices
        facts = " ".join(row["facts"][index] for index in best)
        prompt = f"Answer the following question.\n{facts} {row['question']}"
        output = reader.generate(**tokenizer(prompt, return_tensors="pt"), max_length=50)
        answer = tokenizer.decode(output[0], skip_special_tokens=True)
        scores.append(answer_metrics(answer, row["answer"][0])["paper_f1"])
    print(sum(scores) / len(scores))


def timed(command):
    began = time.perf_counter()
    output = subprocess.run([sys.executable, *command], capture_output=True, text=True, check=True)
    return time.perf_counter() - began, output.stdout


def main():
    from lm_eval_reasoning.data.entailmentbank import QA_SOURCES
    from lm_eval_reasoning.data.sources import fetch

    data_file = str(fetch(QA_SOURCES["task2"]))
    with tempfile.TemporaryDirectory() as folder:
        flags = (
            f"--model rag --model_args pretrained={READER},retriever={RETRIEVER},k=5 "
            "--tasks entailmentbank_qa --output_path"
        )
        ours, _ = timed(["-m", "lm_eval_reasoning", "run", *flags.split(), folder])
        results = json.loads(next(Path(folder).glob("*/results_*.json")).read_text())
    score = results["results"]["entailmentbank_qa"]["paper_f1,none"]
    print(f"lm-eval-reasoning run  {ours:6.1f} s  paper_f1 {score:.4f}", flush=True)
    plain, printed = timed([__file__, data_file])
    print(f"plain script           {plain:6.1f} s  paper_f1 {float(printed):.4f}")
    print(f"{plain / ours:.2f}x")


if __name__ == "__main__":
    plain_script(sys.argv[1]) if len(sys.argv) > 1 else main()
