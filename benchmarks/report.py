"""Build a report on 20 runs of 5,000 samples, and open it in Chromium.

python benchmarks/report.py [RUNS [SAMPLES]]

The logs are made up, from the sentences of EntailmentBank in LM_EVAL_REASONING_DATA. Each prompt
has five solved examples, and from 5 to 25 passages that differ from run to run.
"""

import json
import os
import random
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean

from selenium import webdriver
from selenium.webdriver.support.wait import WebDriverWait

TASK, STAMP = "entailmentbank_qa", "2027-01-01T00-00-00.000000"
SOURCE = "McGill-NLP/retriever-lm-reasoning/data/qa/entailment_2_test.json"
METRICS = ("f1", "exact_match", "paper_f1", "paper_precision", "paper_recall", "retrieval_recall")
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --window-size=1400,1000"
)


def documents(count):
    rows = json.loads(Path(os.environ["LM_EVAL_REASONING_DATA"], SOURCE).read_bytes())
    rows = rows["data"] if isinstance(rows, dict) else rows
    facts, draw = sorted({fact for row in rows for fact in row["facts"]}), random.Random(0)
    shots = "".join(f"{' '.join(row['facts'][:5])} {row['question']}\n\n" for row in rows[:5])
    pools = (draw.sample(facts, 25) for _ in range(count))
    return shots, [
        {"question": f"{n}. {draw.choice(rows)['question']}", "facts": p, "gold_facts": p[:3]}
        for n, p in enumerate(pools)
    ]


def sample(doc_id, doc, shots, k, skill, draw):
    passages = draw.sample(doc["facts"], k)
    answer = " ".join(draw.choices(" ".join(passages).split(), k=40))
    values = {name: draw.random() ** (1 / skill - 1) for name in METRICS}
    values["exact_match"] = float(draw.random() < skill)
    request = {
        "prompt": f"{shots}{' '.join(passages)} {doc['question']}",
        "retrieved": [{"text": text, "score": draw.random()} for text in passages],
        "passages": passages,
    }
    return {
        "doc_id": doc_id,
        "doc": doc,
        "target": doc["gold_facts"][0],
        "arguments": {"gen_args_0": {"arg_0": shots + " ".join(doc["facts"]), "arg_1": {}}},
        "resps": [[answer]],
        "filtered_resps": [answer],
        "filter": "none",
        "metrics": METRICS,
        "doc_hash": str(doc_id),
        **values,
        "trace": {"format": 1, "requests": [request], "details": {}},
    }


def write_runs(folder, runs, count):
    shots, docs = documents(count)
    for run in range(runs):
        own, k, draw = folder / str(run), 5 + 5 * (run % 5), random.Random(run)
        own.mkdir()
        rows = [sample(n, doc, shots, k, 0.3 + run / runs / 5, draw) for n, doc in enumerate(docs)]
        with (own / f"samples_{TASK}_{STAMP}.jsonl").open("w") as log:
            log.writelines(json.dumps(row) + "\n" for row in rows)
        results = {
            "results": {TASK: {f"{m},none": fmean(row[m] for row in rows) for m in METRICS}},
            "configs": {TASK: {"metadata": {"family": "entailmentbank", "data_files": {}}}},
            "higher_is_better": {TASK: dict.fromkeys(METRICS, True)},
            "n-samples": {TASK: {"original": count, "effective": count}},
            "config": {"model": "rag", "model_args": {"pretrained": f"model-{run // 5}", "k": k}},
        }
        (own / f"results_{STAMP}.json").write_text(json.dumps(results))
    return fmean(len(row["trace"]["requests"][0]["prompt"]) for row in rows)


def time_page(page):
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in FLAGS.split() + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as chrome:

        def seconds(action, selector):
            began = time.perf_counter()
            action()
            wait = WebDriverWait(chrome, 60, poll_frequency=0.01)
            wait.until(lambda _: chrome.find_elements("css selector", selector))
            return time.perf_counter() - began

        opened = seconds(lambda: chrome.get(f"{page.as_uri()}#board-1"), ".document")
        entry = chrome.find_element("css selector", ".document summary")
        print(f"open, with the leaderboard and the first samples shown: {opened:.2f} s")
        print(f"one sample's prompt: {seconds(entry.click, '.prompt'):.2f} s")


def main(folder, runs=20, count=5000):
    length = write_runs(folder, runs, count)
    size = sum(path.stat().st_size for path in folder.glob("*/samples_*"))
    print(f"{runs} runs of {count:,} samples: {size / 1e6:,.0f} MB of logs")
    print(f"the last run's mean prompt: {length:,.0f} characters")
    began = time.perf_counter()
    subprocess.run([sys.executable, "-m", "lm_eval_reasoning", "report", folder], check=True)
    built, page = time.perf_counter() - began, folder / "index.html"
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e3
    print(
        f"build: {built:.1f} s, {peak:,.0f} MB of memory, a {page.stat().st_size / 1e6:.0f} MB page"
    )
    time_page(page)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), *map(int, sys.argv[1:]))
