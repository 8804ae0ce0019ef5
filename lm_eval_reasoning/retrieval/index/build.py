"""Building an index in stages, each of which survives being killed."""

import shutil
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout
from tqdm import tqdm

from lm_eval_reasoning.data.corpus import Corpus
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.files import NO_ROOM, flushed_size
from lm_eval_reasoning.retrieval.index.manifest import (
    MANIFEST,
    WORK_FOLDER,
    Kind,
    Manifest,
    read_manifest,
)
from lm_eval_reasoning.retrieval.index.passages import OFFSETS, TEXTS, read_texts, scan_corpus

if TYPE_CHECKING:
    from lm_eval_reasoning.retrieval.index.embedder import Embedder

# What a killed build loses at most.
EMBED_CHUNK = 2048


def build_index(
    corpus: Corpus, folder: Path, kind: Kind, load_embedder: Callable[[], Embedder]
) -> Manifest:
    """Build the index, go on with an unfinished one, or confirm that a finished one is this."""
    work = folder / WORK_FOLDER
    if (folder / MANIFEST).exists():
        manifest = read_manifest(folder)
        _check_same(manifest, corpus, kind, folder)
        if manifest.encoder:
            load_embedder().check_same(manifest.encoder, folder)
        shutil.rmtree(work, ignore_errors=True)
        return manifest
    if folder.exists() and not work.is_dir() and (folder.is_file() or any(folder.iterdir())):
        raise UserError(f"{folder} holds something else. Give the index a new or empty folder.")
    work.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(work / "lock", timeout=0):
            manifest = _build(corpus, folder, kind, load_embedder)
            manifest.write(folder / MANIFEST)
    except Timeout:
        raise UserError(f"Another process is building {folder}. Wait for it, or stop it.") from None
    except OSError as error:
        if error.errno not in NO_ROOM:
            raise
        raise UserError(
            f"Cannot write in {folder}: {error.strerror}. Free some space, and the same command "
            "goes on where it stopped."
        ) from None
    shutil.rmtree(work, ignore_errors=True)
    return manifest


def _build(
    corpus: Corpus, folder: Path, kind: Kind, load_embedder: Callable[[], Embedder]
) -> Manifest:
    work = folder / WORK_FOLDER
    # The plan is written before any work that depends on the corpus or the encoder.
    plan = work / "plan.json"
    if plan.exists():
        manifest = Manifest.read(plan)
        manifest.check_files(folder)
        _check_same(manifest, corpus, kind, folder)
    else:
        facts = scan_corpus(corpus, copy_to=folder)
        manifest = Manifest(kind=kind, corpus=facts, files=_sizes(folder, [TEXTS, OFFSETS]))
    if kind == "bm25":
        from lm_eval_reasoning.retrieval.index.postings import POSTING_FILES, write_postings

        manifest.write(plan)
        write_postings(folder, work, manifest.corpus.passages)
        manifest.files |= _sizes(folder, POSTING_FILES)
        return manifest
    from lm_eval_reasoning.retrieval.index import vectors

    count = manifest.corpus.passages
    if kind == "ivfpq" and count < vectors.MIN_IVFPQ_PASSAGES:
        raise UserError(
            f"ivfpq needs {vectors.MIN_IVFPQ_PASSAGES:,} passages to learn its codes, and this "
            f"corpus has {count:,}. Use --kind flat, which is exact."
        )
    embedder = load_embedder()
    if manifest.encoder:
        embedder.check_same(manifest.encoder, folder)
    else:
        manifest.encoder = embedder.facts
        manifest.write(plan)
    raw = vectors.VectorFile(work / "vectors.bin", count, len(manifest.encoder.probe[1]))
    _embed(folder, embedder, raw.path, count, 4 * raw.width)
    vectors.write_faiss(raw, kind, manifest.encoder.similarity, folder)
    manifest.files |= _sizes(folder, [vectors.FAISS_FILE])
    return manifest


def _check_same(manifest: Manifest, corpus: Corpus, kind: Kind, folder: Path) -> None:
    way_out = "Give the new index another folder, or delete this one."
    if kind != manifest.kind:
        raise UserError(f"{folder} holds a {manifest.kind} index, not a {kind} one. {way_out}")
    if scan_corpus(corpus).fingerprint != manifest.corpus.fingerprint:
        raise UserError(
            f"The corpus has changed since {folder} was begun from {manifest.corpus.passages:,} "
            f"passages of {manifest.corpus.source}. {way_out}"
        )


def _embed(folder: Path, embedder: Embedder, path: Path, count: int, row_bytes: int) -> None:
    with path.open("ab") as file:
        # Only the last chunk can be torn, and after a power cut even if it has its full size.
        done = max(0, file.tell() // row_bytes - 1) // EMBED_CHUNK * EMBED_CHUNK
        file.truncate(done * row_bytes)
        with tqdm(total=count, initial=done, desc="Embedding", unit=" passages") as bar:
            for start in range(done, count, EMBED_CHUNK):
                texts = read_texts(folder, start, EMBED_CHUNK)
                file.write(embedder.passages(texts).tobytes())
                file.flush()
                flushed_size(path)
                bar.update(len(texts))


def _sizes(folder: Path, names: Iterable[str]) -> dict[str, int]:
    return {name: flushed_size(folder / name) for name in names}
