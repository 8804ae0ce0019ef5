import json
import os
import resource
import signal
import subprocess
import sys
import tracemalloc
import zlib
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock

from lm_eval_reasoning.cli import main
from lm_eval_reasoning.data.corpus import Corpus
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.retrieval.index import build, postings, vectors
from lm_eval_reasoning.retrieval.index.manifest import EncoderFacts
from lm_eval_reasoning.retrieval.index.search import CorpusIndex

WIDTH = 8


class RandomEmbedder:
    """A fixed random unit vector for each text. It calls `stop` in place of its third batch."""

    def __init__(self, similarity="dot", stop=None):
        self.stop, self.batches = stop, 0
        self.facts = EncoderFacts(
            retriever="random",
            passage_encoder=None,
            similarity=similarity,
            weights="",
            max_tokens=1,
            probe=[[0] * WIDTH] * 2,
        )

    def check_same(self, built_with, folder):
        assert built_with == self.facts

    def passages(self, texts):
        self.batches += 1
        if self.stop and self.batches == 3:
            self.stop()
        seeds = np.array([zlib.crc32(text.encode()) for text in texts], float)
        rows = np.sin(seeds[:, None] * np.sqrt([2, 3, 5, 7, 11, 13, 17, 19]))
        return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)


def interrupt():
    raise KeyboardInterrupt


def write_corpus(path, count):
    words = np.random.default_rng(0).zipf(1.5, (count, 8)) % 300
    texts = [" ".join(f"w{w}" for w in row[: 2 + n % 7]) + f" é{n}" for n, row in enumerate(words)]
    path.write_text(
        "".join(json.dumps({"id": f"d{n}", "text": t}) + "\n" for n, t in enumerate(texts))
    )
    return Corpus([path]), texts


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def small(tmp_path, monkeypatch):
    monkeypatch.setattr(build, "EMBED_CHUNK", 20)
    monkeypatch.setattr(postings, "_SHARD_PASSAGES", 20)
    return write_corpus(tmp_path / "corpus.jsonl", 110)


@pytest.fixture
def unfinished(small, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        build.build_index(
            small[0], tmp_path / "index", "flat", lambda: RandomEmbedder(stop=interrupt)
        )
    return tmp_path / "index"


@pytest.mark.parametrize("similarity", ["dot", "euclidean"])
@pytest.mark.parametrize("kind", ["flat", "hnsw"])
def test_search_finds_what_brute_force_finds(small, tmp_path, kind, similarity):
    (corpus, texts), embedder = small, RandomEmbedder(similarity)
    build.build_index(corpus, tmp_path / "index", kind, lambda: embedder)
    query, passages = embedder.passages(["a query"]), embedder.passages(texts)
    scores = (
        passages @ query[0] if similarity == "dot" else -np.linalg.norm(passages - query, axis=1)
    )
    best = np.argsort(-scores)[:4]
    (hits,) = CorpusIndex(tmp_path / "index").search(query, 4)
    assert (hits.ids, hits.texts) == ([f"d{n}" for n in best], [texts[n] for n in best])
    assert hits.scores == pytest.approx(scores[best], abs=1e-5)
    assert len(CorpusIndex(tmp_path / "index").search(query, 10**9)[0].ids) == 110


def test_ivfpq_finds_passages_by_their_own_vectors(tmp_path, monkeypatch):
    corpus, texts = write_corpus(tmp_path / "corpus.jsonl", 2000)
    with pytest.raises(UserError, match="Use --kind flat"):
        build.build_index(corpus, tmp_path / "index", "ivfpq", RandomEmbedder)
    monkeypatch.setattr(vectors, "MIN_IVFPQ_PASSAGES", 1500)
    monkeypatch.setattr(vectors, "_CHUNK", 300)
    build.build_index(corpus, tmp_path / "index", "ivfpq", RandomEmbedder)
    queries = RandomEmbedder().passages(texts[::20])
    hits = CorpusIndex(tmp_path / "index").search(queries, 10)
    assert sum(text in own.texts for text, own in zip(texts[::20], hits, strict=True)) >= 95
    (narrow,) = CorpusIndex(tmp_path / "index", effort=1).search(queries[:1], 2000)
    assert 0 < len(narrow.ids) == len(set(narrow.ids)) < 200


def test_bm25_gives_the_scores_of_bm25s(small, tmp_path):
    from lm_eval_reasoning.contracts.evidence import Evidence
    from lm_eval_reasoning.retrieval.bm25 import Bm25Retriever

    corpus, texts = small
    build.build_index(corpus, tmp_path / "index", "bm25", None)
    queries = ["w1", "W2 w2 w7 unknown", "é17 w1", "É5", "the unknown", "?", *texts[::9]]
    rankings = Bm25Retriever().rank([Evidence(query, tuple(texts)) for query in queries])
    for k in (1, 5, 200):
        found = CorpusIndex(tmp_path / "index").search(queries, k)
        for hits, ranking in zip(found, rankings, strict=True):
            expected = [passage for passage in ranking[:k] if passage.score > 0]
            assert hits.texts == [passage.text for passage in expected]
            assert hits.scores == pytest.approx([passage.score for passage in expected], rel=1e-5)


def test_a_corpus_of_stop_words_finds_nothing(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"text": "it is a"}\n')
    build.build_index(Corpus([tmp_path / "a.jsonl"]), tmp_path / "index", "bm25", None)
    assert CorpusIndex(tmp_path / "index").search(["it is owls"], 3) == [([], [], [])]


@pytest.mark.parametrize("name", ["SIGKILL", "SIGINT"])
def test_a_killed_build_resumes_to_the_same_bytes(small, tmp_path, name):
    folder = tmp_path / "index"
    killed = subprocess.run([sys.executable, __file__, tmp_path, name], capture_output=True)
    assert killed.returncode == -getattr(signal, name)
    with pytest.raises(UserError, match="unfinished"):
        CorpusIndex(folder)
    with (folder / ".building" / "vectors.bin").open("ab") as file:
        file.write(b"torn write" * 9)
    embedder = RandomEmbedder()
    build.build_index(small[0], folder, "flat", lambda: embedder)
    build.build_index(small[0], tmp_path / "whole", "flat", RandomEmbedder)
    assert (embedder.batches, contents(folder)) == (4, contents(tmp_path / "whole"))


def test_bm25_resumes_from_its_shards(small, tmp_path, monkeypatch):
    build.build_index(small[0], tmp_path / "whole", "bm25", None)
    starts, stock = [], postings._write_shard

    def write_shard(texts, start, path):
        starts.append(start)
        interrupt() if len(starts) == 3 else stock(texts, start, path)

    monkeypatch.setattr(postings, "_write_shard", write_shard)
    with pytest.raises(KeyboardInterrupt):
        build.build_index(small[0], tmp_path / "index", "bm25", None)
    build.build_index(small[0], tmp_path / "index", "bm25", None)
    assert starts == [0, 20, 40, 40, 60, 80, 100]
    assert contents(tmp_path / "index") == contents(tmp_path / "whole")


def test_hnsw_resumes_from_its_checkpoint(small, tmp_path, monkeypatch):
    corpus, texts = small
    monkeypatch.setattr(vectors, "_CHUNK", 50)
    monkeypatch.setattr(vectors, "_CHECKPOINT_SECONDS", -1)
    with monkeypatch.context() as patch:
        stock = vectors._save
        patch.setattr(vectors, "_save", lambda *saved: (stock(*saved), interrupt()))
        with pytest.raises(KeyboardInterrupt):
            build.build_index(corpus, tmp_path / "index", "hnsw", RandomEmbedder)
    monkeypatch.delattr(vectors, "_empty_index")
    build.build_index(corpus, tmp_path / "index", "hnsw", RandomEmbedder)
    hits = CorpusIndex(tmp_path / "index").search(RandomEmbedder().passages(texts), 1)
    assert [own.texts[0] for own in hits] == texts


def test_a_changed_corpus_is_refused_on_resume(small, unfinished):
    (path,) = small[0].files
    original = path.read_text()
    path.write_text(original.replace("e9109", "e9901"))
    with pytest.raises(UserError, match="corpus has changed"):
        build.build_index(small[0], unfinished, "flat", None)
    path.write_text(original)
    with pytest.raises(UserError, match="holds a flat index"):
        build.build_index(small[0], unfinished, "hnsw", None)
    assert build.build_index(small[0], unfinished, "flat", RandomEmbedder).corpus.passages == 110


def test_one_build_at_a_time(small, unfinished):
    with FileLock(unfinished / ".building" / "lock"), pytest.raises(UserError, match="Another"):
        build.build_index(small[0], unfinished, "flat", RandomEmbedder)


@pytest.mark.parametrize("kind", ["flat", "bm25"])
def test_any_cut_off_file_is_refused(small, tmp_path, kind):
    build.build_index(small[0], tmp_path / "index", kind, RandomEmbedder)
    for name, whole in contents(tmp_path / "index").items():
        (tmp_path / "index" / name).write_bytes(whole[:-3])
        with pytest.raises(UserError, match=f"{name} is (cut off or )?damaged"):
            CorpusIndex(tmp_path / "index")
        (tmp_path / "index" / name).write_bytes(whole)
    (tmp_path / "index" / "index.json").write_text('{"format": 2}')
    with pytest.raises(UserError, match=r"format 2.*Upgrade"):
        CorpusIndex(tmp_path / "index")


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("kind", ["flat", "hnsw", "ivfpq", "bm25"])
def test_an_index_is_mapped_not_read(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(vectors, "MIN_IVFPQ_PASSAGES", 300)
    corpus, _ = write_corpus(tmp_path / "corpus.jsonl", 300)
    manifest = build.build_index(corpus, tmp_path / "index", kind, RandomEmbedder)
    index = CorpusIndex(tmp_path / "index")
    maps = Path("/proc/self/maps").read_text()
    assert [name for name in manifest.files if str(index.folder / name) not in maps] == []


def test_memory_does_not_grow_with_the_corpus(tmp_path, monkeypatch):
    """This sees Python's and NumPy's memory. FAISS's own is the index."""
    monkeypatch.setattr(vectors, "_CHUNK", 1024)
    peaks = []
    for count in (4500, 13500):
        corpus, _ = write_corpus(tmp_path / "corpus.jsonl", count)
        tracemalloc.start()
        build.build_index(corpus, tmp_path / str(count), "flat", RandomEmbedder)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


def test_the_command(small, tmp_path, capsys):
    command = ["index", str(small[0].files[0]), "--retriever", "BM25", "--output_path"]
    for _ in range(2):
        assert main([*command, str(tmp_path / "index")]) == 0
        assert "A bm25 index of 110 passages" in capsys.readouterr().out
    assert CorpusIndex(tmp_path / "index").search(["e\u030142"], 3)[0].ids == ["d42"]
    assert main([*command, str(tmp_path)]) == 2
    assert "holds something else" in capsys.readouterr().err
    assert main([*command, str(tmp_path / "other"), "--kind", "hnsw"]) == 2
    assert "makes no hnsw index" in capsys.readouterr().err


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)
    build.EMBED_CHUNK = 20
    doomed = RandomEmbedder(stop=lambda: os.kill(os.getpid(), getattr(signal, sys.argv[2])))
    base = Path(sys.argv[1])
    build.build_index(Corpus([base / "corpus.jsonl"]), base / "index", "flat", lambda: doomed)


def test_a_full_disk_is_named_last_and_the_build_resumes(tmp_path, capsys):
    rows = (json.dumps({"text": f"word{number} and more"}) for number in range(2000))
    (tmp_path / "corpus.jsonl").write_text("\n".join(rows))
    command = f"index {tmp_path}/corpus.jsonl --retriever bm25 --output_path {tmp_path}/i".split()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    for room in (10_000, 60_000):  # too little for the passages, and then for their words
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        try:
            status = main(command)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert status == 2
        assert "goes on where it stopped" in capsys.readouterr().err.splitlines()[-1]
    assert main(command) == 0
    assert CorpusIndex(tmp_path / "i").search(["word77"], 1)[0].ids == ["77"]
