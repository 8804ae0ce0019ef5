"""Time corpus search beside bare FAISS and bm25s, and measure the memory of indexing.

python benchmarks/index.py [--passages 1000000] [--width 128] [--kinds flat hnsw ivfpq bm25]

The vectors are random, since an encoder would take all the time. Each index is built in a
process of its own, at a quarter of the size and at the full size.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from lm_eval_reasoning.data.corpus import Corpus
from lm_eval_reasoning.retrieval.index.build import build_index
from lm_eval_reasoning.retrieval.index.manifest import EncoderFacts
from lm_eval_reasoning.retrieval.index.search import CorpusIndex

K, QUERIES, ROUNDS = 10, 256, 3
VOCABULARY, PASSAGE_WORDS = 50_000, 30


class RandomEmbedder:
    def __init__(self, width):
        self.random, self.width = np.random.default_rng(0), width
        self.facts = EncoderFacts(
            retriever="random",
            passage_encoder=None,
            similarity="dot",
            weights="",
            max_tokens=1,
            probe=[[0] * width] * 2,
        )

    def passages(self, texts):
        return self.random.random((len(texts), self.width), np.float32) - 0.5


def zipf_texts(count, length, seed):
    random = np.random.default_rng(seed)
    words = np.array([f"w{rank}" for rank in range(VOCABULARY)], object)
    for start in range(0, count, 10_000):
        ranks = VOCABULARY ** random.random((min(10_000, count - start), length))
        yield from map(" ".join, words[ranks.astype(int)].tolist())


def write_corpus(path, count):
    with path.open("w") as file:
        for number, text in enumerate(zipf_texts(count, PASSAGE_WORDS, seed=0)):
            file.write(f'{{"id": "d{number}", "text": "{text}"}}\n')


def peak_megabytes():
    """Linux's own count. `getrusage` would include the parent's peak."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def build(corpus, folder, kind, width):
    start = time.perf_counter()
    manifest = build_index(
        Corpus([Path(corpus)]), Path(folder), kind, lambda: RandomEmbedder(width)
    )
    size = sum(n for name, n in manifest.files.items() if name.startswith(("vectors", "word")))
    print(json.dumps([time.perf_counter() - start, peak_megabytes(), size / 2**20]))


def build_with_bm25s(corpus, folder):
    import bm25s

    start = time.perf_counter()
    with Path(corpus).open() as file:
        tokens = bm25s.tokenize([json.loads(line)["text"] for line in file], show_progress=False)
    index = bm25s.BM25()
    index.index(tokens, show_progress=False)
    index.save(folder)
    size = sum(path.stat().st_size for path in Path(folder).iterdir())
    print(json.dumps([time.perf_counter() - start, peak_megabytes(), size / 2**20]))


def measure_build(kind, count, corpus, folder, width):
    command = [sys.executable, __file__, "--child", corpus, folder, kind, "--width", str(width)]
    output = subprocess.check_output(command, env=os.environ | {"TQDM_DISABLE": "1"})
    seconds, peak, size = json.loads(output)
    print(
        f"build  {kind:6} {count:>9,}: {seconds:5.1f} s, index {size:5.0f} MB, "
        f"peak {peak:5.0f} MB, beyond the index {peak - size:4.0f} MB",
        flush=True,
    )


def compare(name, ours, peer):
    """The best of several rounds, taken in turn."""
    seconds = np.empty((ROUNDS, 2))
    for place in np.ndindex(seconds.shape):
        start = time.perf_counter()
        (ours, peer)[place[1]]()
        seconds[place] = time.perf_counter() - start
    own, other = seconds.min(0) * 1000
    print(f"search {name}: {own:.1f} ms against {other:.1f} ms, {own / other:.2f}x", flush=True)


def search_vectors(folder, kind, width):
    import faiss

    ours, bare = CorpusIndex(folder), faiss.read_index(str(folder / "vectors.faiss"))
    queries = np.random.default_rng(1).random((QUERIES, width), np.float32) - 0.5
    assert ours.search(queries[:1], K)[0].ids == [
        f"d{n}" for n in bare.search(queries[:1], K)[1][0]
    ]
    for asked in (queries[:1], queries):
        compare(
            f"{kind}, {len(asked)} queries, beside bare FAISS",
            lambda asked=asked: ours.search(asked, K),
            lambda asked=asked: bare.search(asked, K),
        )


def search_words(folder, peer_folder):
    import bm25s

    ours, peer = CorpusIndex(folder), bm25s.BM25.load(peer_folder)
    queries = list(zipf_texts(QUERIES, 8, seed=1))

    def with_bm25s():
        tokens = bm25s.tokenize(queries, show_progress=False)
        return peer.retrieve(tokens, k=K, show_progress=False)

    assert np.allclose([hits.scores for hits in ours.search(queries, K)], with_bm25s().scores, 1e-4)
    compare(f"bm25, {QUERIES} queries, beside bm25s", lambda: ours.search(queries, K), with_bm25s)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--passages", type=int, default=1_000_000)
    parser.add_argument("--width", type=int, default=128)
    parser.add_argument("--kinds", nargs="+", default=["flat", "ivfpq"])
    parser.add_argument("--child", nargs=3, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.child:
        corpus, folder, kind = given.child
        build_with_bm25s(corpus, folder) if kind == "bm25s" else build(*given.child, given.width)
        return
    with tempfile.TemporaryDirectory() as scratch:
        base = Path(scratch)
        for count in (given.passages // 4, given.passages):
            write_corpus(base / "corpus.jsonl", count)
            for kind in given.kinds + ["bm25s"] * ("bm25" in given.kinds):
                folder = base / f"{kind}{count}"
                measure_build(kind, count, base / "corpus.jsonl", folder, given.width)
        for kind in given.kinds:
            if kind == "bm25":
                search_words(base / f"bm25{count}", base / f"bm25s{count}")
            else:
                search_vectors(base / f"{kind}{count}", kind, given.width)


if __name__ == "__main__":
    main()
