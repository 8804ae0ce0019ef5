"""Time RoMQA on made-up files of real size. Each step runs in a process of its own.

python benchmarks/romqa.py DIR load      # first and second use of the closed dev file
python benchmarks/romqa.py DIR run       # romqa_closed on all of it, with no model
python benchmarks/romqa.py DIR prepare   # `prepare romqa`, up to the dense retriever
"""

import argparse
import bz2
import json
import os
import random
import resource
import shutil
import subprocess
import sys
import time
import zipfile
from itertools import accumulate
from pathlib import Path
from string import ascii_lowercase

CANDIDATES, SENTENCES, WORDS = 100, 20, 22
# The file repeats these, each compressed once.
DISTINCT_QUESTIONS = 20
RANDOM = random.Random(0)
VOCABULARY = [
    "".join(RANDOM.choices(ascii_lowercase, k=RANDOM.randint(2, 8))) for _ in range(50_000)
]
ZIPF = list(accumulate(1 / rank for rank in range(1, len(VOCABULARY) + 1)))


def words(count):
    return " ".join(RANDOM.choices(VOCABULARY, cum_weights=ZIPF, k=count)).capitalize()


def made_up_question():
    candidates = [
        {
            "uri": f"http://www.wikidata.org/entity/Q{place}",
            "text": words(3),
            "aliases": [words(2)],
            "desc": words(5),
            "is_answer": place % 5 == 0,
            "dpr": [words(WORDS) + "." for _ in range(SENTENCES)],
            "dpr_score": sorted((RANDOM.random() for _ in range(SENTENCES)), reverse=True),
        }
        for place in range(CANDIDATES)
    ]
    answers = [{"text": own["text"]} for own in candidates if own["is_answer"]]
    return {"question": words(12) + "?", "complete_answer": answers, "candidates": candidates}


def write_dev(path, questions):
    bodies = [json.dumps(made_up_question())[1:].encode() for _ in range(DISTINCT_QUESTIONS)]
    packed = list(map(bz2.compress, bodies))
    with path.open("wb") as file:
        for n in range(questions):
            opening = f'{"," if n else "["}{{"id": {n}, "cluster_id": {n // 7}, '
            file.write(bz2.compress(opening.encode()) + packed[n % len(packed)])
        file.write(bz2.compress(b"]"))
    unpacked = questions * sum(map(len, bodies)) / len(bodies)
    print(f"{path}: {path.stat().st_size / 1e6:,.0f} MB, {unpacked / 1e6:,.0f} MB unpacked")


def write_sources(folder, documents):
    """T-REx with four facts a document, and a dump in which one entity in five is needed."""
    entity, prop = "http://www.wikidata.org/entity/Q", "http://www.wikidata.org/prop/direct/P"

    def document(n):
        said = [words(WORDS) + "." for _ in range(5)]
        ends = accumulate(len(text) + 1 for text in said)
        triples = [
            {
                "subject": {"uri": f"{entity}{n}"},
                "predicate": {"uri": f"{prop}{place}"},
                "object": {"uri": f"{entity}{int(documents ** RANDOM.random())}"},
                "sentence_id": place,
            }
            for place in range(4)
        ]
        bounds = [[end - len(text) - 1, end - 1] for text, end in zip(said, ends, strict=True)]
        return {
            "docid": n,
            "text": " ".join(said),
            "sentences_boundaries": bounds,
            "triples": triples,
        }

    with zipfile.ZipFile(folder / "trex.zip", "w") as zipped:
        for start in range(0, documents, 10_000):
            numbers = range(start, min(documents, start + 10_000))
            zipped.writestr(f"{start}.json", json.dumps(list(map(document, numbers))))
    with (folder / "dump.json").open("w") as dump:
        for key in [*(f"P{n}" for n in range(4)), *(f"Q{n}" for n in range(5 * documents))]:
            print(json.dumps({"id": key, "labels": {"en": {"value": words(2)}}}), file=dump)


def whole_file_at_once(path):
    with bz2.open(path, "rt") as file:
        return f"{len(json.load(file)):,} questions"


def load(path):
    from lm_eval_reasoning.data.romqa.splits import read_split

    return f"{len(read_split(path, 'closed').docs):,} questions"


def run(path):
    from lm_eval import evaluator
    from lm_eval.api.model import LM

    from lm_eval_reasoning.plugin.launch import task_manager

    class Instant(LM):
        generate_until = loglikelihood_rolling = None

        def loglikelihood(self, requests):
            return [(-(hash(request.args) % 97), False) for request in requests]

    manager = task_manager(["romqa_closed"], {"data_file": str(path)})
    results = evaluator.simple_evaluate(Instant(), tasks=["romqa_closed"], task_manager=manager)
    return f"{len(results['samples']['romqa_closed']):,} questions logged"


def prepare(folder):
    from lm_eval_reasoning.cli import main

    shutil.rmtree(folder / "built", ignore_errors=True)
    sources = f"--trex={folder / 'trex.zip'}", f"--wikidata={folder / 'dump.json'}"
    flags = f"--output_path={folder / 'built'}", "--settings=gold", "--clusters=100"
    main(["prepare", "romqa", *sources, *flags])
    return json.loads((folder / "built/about.json").read_text())["graph"]


def search(folder):
    from lm_eval_reasoning.preparation.romqa.database import open_database
    from lm_eval_reasoning.preparation.romqa.okapi import Okapi, index_documents

    with open_database(folder / "built/graph.sqlite", "", {}, "") as graph:
        index_documents(graph)
        okapi, names = Okapi(graph), graph.column("SELECT label FROM ents LIMIT 2000")
        start = time.perf_counter()
        for name in names:
            okapi.best(name, 5)
    return f"{1000 * (time.perf_counter() - start) / len(names):.1f} ms a name"


STEPS = {step.__name__: step for step in (whole_file_at_once, load, run, prepare, search)}


def in_own_process(title, step, path):
    print(f"{title}: ", end="", flush=True)
    subprocess.run(
        [sys.executable, __file__, str(path), "load", "--step", step.__name__], check=True
    )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path, help="for the made-up files, which are kept")
    parser.add_argument("what", choices=("load", "run", "prepare"))
    parser.add_argument("--questions", type=int, default=7068)
    parser.add_argument("--documents", type=int, default=100_000, help="of T-REx")
    parser.add_argument("--peer", action="store_true", help="also time json.load on the file")
    parser.add_argument("--step", choices=STEPS, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.step:
        start = time.perf_counter()
        note = STEPS[given.step](given.folder)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
        print(f"{time.perf_counter() - start:.1f} s, peak {peak:,.0f} MB ({note})")
        return
    folder = given.folder / str(given.documents if given.what == "prepare" else given.questions)
    folder.mkdir(parents=True, exist_ok=True)
    os.environ |= {"XDG_CACHE_HOME": str(folder / "cache"), "TQDM_DISABLE": "1"}
    dev = folder / "dev.json.bz2"
    if given.what == "prepare":
        if not (folder / "dump.json").exists():
            write_sources(folder, given.documents)
        in_own_process("The graph and the gold setting", prepare, folder)
        in_own_process("The BM25 index and 2,000 searches", search, folder)
        return
    if not dev.exists():
        write_dev(dev, given.questions)
    if given.what == "run":
        in_own_process("A whole run", run, dev)
        return
    if given.peer:
        in_own_process("json.load", whole_file_at_once, dev)
    shutil.rmtree(folder / "cache", ignore_errors=True)
    in_own_process("First use", load, dev)
    in_own_process("Second use", load, dev)
    print(f"Cache: {sum(p.stat().st_size for p in folder.rglob('*.sqlite')) / 1e6:,.0f} MB")


if __name__ == "__main__":
    main()
