import copy
import csv
import json
import random
import zlib
from itertools import count
from statistics import fmean, stdev

import pytest

from lm_eval_reasoning.cli import main

REPLIES = ["\\boxed{6}", "\\boxed{12/2}", "Entailment", "Contradiction", "sun", "Paris", ""]


@pytest.fixture
def write_run(tmp_path):
    """Writes the harness's files for right-or-wrong `scores` on a task that is not ours."""
    seconds = count()

    def write(model, scores, task="quiz", log=True, folder=None, edit=None, row=None, **config):
        place, stamp = tmp_path / (folder or "runs"), f"2027-01-01T00-00-{next(seconds):02}.000000"
        place.mkdir(parents=True, exist_ok=True)
        error = stdev(scores) / len(scores) ** 0.5
        arguments = {"pretrained": model, **config.pop("arguments", {})}
        saved = {
            "results": {task: {"alias": task, "acc,none": fmean(scores), "acc_stderr,none": error}},
            "configs": {task: {"metric_list": [{"metric": "acc", "aggregation": "mean"}]}},
            "versions": {task: 1},
            "higher_is_better": {task: {"acc": True}},
            "n-samples": {task: {"original": len(scores), "effective": len(scores)}},
            "config": {"model": "hf", "model_args": arguments, "torch_seed": 1, **config},
        }
        rows = [
            {
                "doc_id": number,
                "doc": {"question": f"Question {number}?"},
                "target": "yes",
                "arguments": {"gen_args_0": {"arg_0": f"Q: Question {number}?", "arg_1": {}}},
                "resps": [["yes" if score else "no"]],
                "filtered_resps": ["yes" if score else "no"],
                "filter": "none",
                "metrics": ["acc"],
                "acc": score,
            }
            | (row(number) if row else {})
            for number, score in enumerate(scores)
        ]
        if edit:
            edit(saved)
        (place / f"results_{stamp}.json").write_text(json.dumps(saved))
        if log:
            # Several processes log their documents out of order.
            random.Random(stamp).shuffle(rows)
            lines = "".join(json.dumps(own) + "\n" for own in rows)
            (place / f"samples_{task}_{stamp}.jsonl").write_text(lines)
        return place / f"results_{stamp}.json"

    return write


@pytest.fixture
def real_run(evaluate, scripted, tmp_path):
    """Runs real tasks with a model that answers at random, and saves them as `lm_eval` does."""
    from lm_eval.loggers import EvaluationTracker

    def run(name, tasks, options=None, model=None, replies=REPLIES, **settings):
        draw = random.Random(name)
        model = model or scripted(
            lambda prompt: draw.choice(replies),
            lambda *pair: -(zlib.crc32(repr((name, pair)).encode()) % 97) / 7,
        )
        results = evaluate(model, tasks, {"data": "sample"} | (options or {}), **settings)
        results["config"]["model_args"] = {"pretrained": name}
        results["config"]["model"] = "hf"
        tracker = EvaluationTracker(output_path=str(tmp_path))
        tracker.general_config_tracker.model_name_sanitized = name
        samples = copy.deepcopy(results["samples"])
        tracker.save_results_aggregated(
            {k: v for k, v in results.items() if k != "samples"}, samples
        )
        for task, rows in samples.items():
            tracker.save_results_samples(task, rows)
        return results

    return run


@pytest.fixture
def report(tmp_path):
    """Runs the command, and gives the lines of its CSV."""

    def number_or_text(text):
        try:
            return float(text)
        except ValueError:
            return text

    def run():
        assert main(["report", str(tmp_path)]) == 0
        with (tmp_path / "leaderboard.csv").open(newline="", encoding="utf-8") as file:
            return [{k: number_or_text(v) for k, v in row.items()} for row in csv.DictReader(file)]

    return run


@pytest.fixture
def read(tmp_path):
    from lm_eval_reasoning.plugin.secrets import redacted
    from lm_eval_reasoning.runs.report.build import read_report

    return lambda: read_report(tmp_path, redacted)


@pytest.fixture
def write_grid(write_run, tmp_path):
    """Two seeds of a trained model, one of them failed on a second task, and a stale folder."""

    def write():
        cells = []
        for seed, right in ((1, 12), (2, 16)):
            scores = [1.0] * right + [0.0] * (20 - right)
            write_run(f"checkpoints/{seed}", scores, folder=f"cell{seed}", torch_seed=seed)
            curves = [{"step": 1, "epoch": 0.5, "loss": 2.0}, {"step": 2, "loss": 1 / seed}]
            curves.append({"step": 2, "epoch": 1, "dev_f1": right / 20})
            (tmp_path / f"train{seed}").mkdir()
            (tmp_path / f"train{seed}/config.json").write_text("{}")
            (tmp_path / f"train{seed}/curves.jsonl").write_text("\n".join(map(json.dumps, curves)))
            cells.append({"seed": seed, "task": "quiz", "status": "done", "folder": f"cell{seed}"})
        cells.append({"seed": 2, "task": "exam", "status": "failed", "folder": "cell3"})
        cells[-1]["error"] = "Out of <memory>"
        for cell in cells:
            cell |= {"name": "tuned lr=0.1", "model": "tuned", "axes": {"lr": 0.1}}
            cell["training"] = f"train{cell['seed']}"
        (tmp_path / "grid.json").write_text(json.dumps({"format": 1, "cells": cells}))
        write_run("earlier", [1.0] * 20, folder="stale")

    return write
