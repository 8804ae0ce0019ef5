"""Run as a script, this file evaluates the cases in each process that accelerate starts."""

import gc
import json
import multiprocessing
import os
import sys
from pathlib import Path

RANKED = ["entailmentbank_lm", "romqa_closed", "nli4ct_test", "llemma_ppl_algebra"]
WRITTEN = ["entailmentbank_mask", "romqa_open", "nli4ct_dev_gen", "dynamicqa_temporal"]
OPTIONS = {"data": "sample", "num_samples": 0}


def cases(llama, t5):
    causal, bm25 = {"pretrained": llama}, {"retriever": "bm25", "k": 2}
    return {
        "hf": ("hf", causal, ["entailmentbank_qa", "strategyqa_qa"], {}),
        "hf-fast": ("hf-fast", causal, RANKED + WRITTEN, {}),
        "few-shot": ("hf-fast", causal, ["romqa_open", "nli4ct_dev"], {"num_fewshot": 1}),
        "voting": ("hf-fast", causal, ["llemma_gsm8k"], {"num_fewshot": 1}),
        "rag": ("rag", {"pretrained": t5} | bm25, ["entailmentbank_qa", "strategyqa_lm"], {}),
        "knnlm": ("knnlm", causal, ["entailmentbank_qa"], {}),
        "debate": ("debate", causal | {"agents": 2, "rounds": 2}, ["nli4ct_dev_gen"], {}),
        "fid": ("fid", {"pretrained": t5} | bm25, ["entailmentbank_qa"], {}),
        "tfidf": ("tfidf", {}, ["nli4ct_test"], {}),
    }


def evaluate_all(llama, t5):
    """Three documents, so that one of two ranks is short and gets padded."""
    from unittest.mock import patch

    from lm_eval import evaluator

    from lm_eval_reasoning.plugin.launch import task_manager

    found = {}
    for name, (model, arguments, tasks, flags) in cases(llama, t5).items():
        manager = task_manager(tasks, OPTIONS | {"llemma_gsm8k": {"majority_voting": 3}})
        with patch.object(evaluator, "add_env_info"):
            results = evaluator.simple_evaluate(
                model,
                arguments,
                tasks,
                task_manager=manager,
                device="cpu",
                limit=3,
                gen_kwargs={"max_gen_toks": 3},
                **flags,
            )
        if results:
            rows = {
                task: {row["doc_id"]: [row["resps"], row["trace"]] for row in logged}
                for task, logged in results["samples"].items()
            }
            order = [row["doc_id"] for row in results["samples"][tasks[0]]]
            found[name] = {"scores": results["results"], "rows": rows, "order": order}
    return json.loads(json.dumps(found))


def launch(arguments):
    from accelerate.commands import launch

    os.environ.update(ACCELERATE_USE_CPU="true", GLOO_SOCKET_IFNAME="lo")
    launch.launch_command(launch.launch_command_parser().parse_args(arguments))


def test_two_processes_give_the_scores_and_prompts_of_one(
    checkpoint, llama, tmp_path, compare, free_port
):
    t5, saved, port = checkpoint("t5"), tmp_path / "two.json", free_port()
    # accelerate starts several processes only under --multi_gpu, also for CPUs.
    flags = f"--multi_gpu --num_processes 2 --main_process_ip 127.0.0.1 --main_process_port {port}"
    # A fork, since a new interpreter would import torch once more only to start the others.
    arguments = [*flags.split(), __file__, llama, t5, str(saved)]
    launcher = multiprocessing.get_context("fork").Process(target=launch, args=(arguments,))
    launcher.start()
    launcher.join(900)
    launcher.terminate()
    assert launcher.exitcode == 0
    two, one = json.loads(saved.read_text()), evaluate_all(llama, t5)
    assert two.keys() == one.keys()
    for name in one:
        # Rows are logged rank by rank, which shows that the documents were shared out.
        runs_on_one_device = name in ("fid", "tfidf")
        assert two[name]["order"] == ([0, 1, 2] if runs_on_one_device else [0, 2, 1]), name
        for part in ("scores", "rows"):
            assert compare.value(two[name][part]) == one[name][part], name


if __name__ == "__main__":
    gc.disable()  # it would spend seconds on the imports
    *folders, path = sys.argv[1:]
    outcomes = evaluate_all(*folders)
    if os.environ["RANK"] == "0":
        Path(path).write_text(json.dumps(outcomes))
    gc.freeze()
