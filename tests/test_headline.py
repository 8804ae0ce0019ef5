"""The stock `lm_eval` command, on the real files and real models."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

TASKS = ["entailmentbank_qa", "romqa_open", "dynamicqa_temporal"]
FLAN = "pretrained=google/flan-t5-small"
MODELS = {
    "rag": f"--model rag --model_args {FLAN},retriever=sentence-transformers/all-MiniLM-L6-v2",
    "hf": f"--model hf --model_args {FLAN} --batch_size 16",
    "chat": "--model hf --model_args pretrained=HuggingFaceTB/SmolLM2-135M-Instruct,dtype=float32 "
    "--apply_chat_template --batch_size 16 --gen_kwargs max_gen_toks=20",
}


@pytest.mark.parametrize("model", MODELS)
def test_headline_command(shared, shared_data, tmp_path, model):
    metadata = {
        "romqa_dir": str(shared / "golden/romqa/data"),
        "nli_model": "cross-encoder/nli-MiniLM2-L6-H768",
        "num_samples": 2,
    }
    flags = f"{MODELS[model]} --tasks {','.join(TASKS)} --limit 2 --log_samples --output_path ."
    command = [Path(sys.executable).with_name("lm_eval"), *flags.split()]
    done = subprocess.run(
        [*command, "--metadata", json.dumps(metadata)], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    results = json.loads(next(tmp_path.glob("*/results_*.json")).read_text())["results"]
    answers = {}
    for task, metric in zip(TASKS, ["paper_f1", "precision_at_10", "acc_original"], strict=True):
        assert f"|{task}" in done.stdout
        assert f"{results[task][f'{metric},none']:.4f}" in done.stdout
        log = next(tmp_path.glob(f"*/samples_{task}_*.jsonl")).read_text()
        answers[task] = json.loads(log.splitlines()[0])["resps"]
    assert "summer" in answers["entailmentbank_qa"][0][0].lower()
    _, original, replaced = answers["dynamicqa_temporal"]
    assert "politician" in original[0].lower()
    assert "judge" in replaced[0].lower()
    assert answers["romqa_open"][0][0].strip()
    assert ("retrieval_recall,none" in results["entailmentbank_qa"]) == (model == "rag")
