"""The FAISS part of an index."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import faiss
import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.files import flushed_size
from lm_eval_reasoning.retrieval.index.manifest import Kind, Similarity

FAISS_FILE = "vectors.faiss"
# FAISS wants 39 training vectors for each centroid, and each byte of a code has 256 centroids.
_VECTORS_PER_CENTROID = 39
MIN_IVFPQ_PASSAGES = 10_000
_MAX_TRAINING_VECTORS = 2**18
# The longest code that FAISS can search on a GPU.
_MAX_CODE_BYTES = 96
_CHUNK = 8192
_CHECKPOINT_SECONDS = 600

Vectors = NDArray[np.float32]


@dataclass(frozen=True)
class VectorFile:
    """Raw float32 rows on disk."""

    path: Path
    count: int
    width: int

    def chunks(self, first: int = 0) -> Iterator[tuple[int, Vectors]]:
        for start in range(first, self.count, _CHUNK):
            values = min(_CHUNK, self.count - start) * self.width
            rows = np.fromfile(self.path, np.float32, values, offset=4 * start * self.width)
            yield start, rows.reshape(-1, self.width)

    def sample(self, size: int) -> Vectors:
        chosen = np.sort(np.random.default_rng(0).choice(self.count, size, replace=False))
        sample = np.empty((size, self.width), np.float32)
        for start, rows in self.chunks():
            begin, end = np.searchsorted(chosen, [start, start + len(rows)])
            sample[begin:end] = rows[chosen[begin:end] - start]
        return sample


def write_faiss(vectors: VectorFile, kind: Kind, similarity: Similarity, folder: Path) -> None:
    """Goes on from the checkpoint beside the vectors, if there is one."""
    checkpoint = vectors.path.with_name(f"{kind}.faiss")
    index: Any
    if checkpoint.exists():
        index = faiss.read_index(str(checkpoint))
    else:
        index = _empty_index(vectors, kind, similarity)
    if kind != "ivfpq":
        _reserve(faiss.downcast_index(index.storage) if kind == "hnsw" else index, vectors.count)
    saved_at = time.monotonic()
    with tqdm(total=vectors.count, initial=index.ntotal, desc="Indexing", unit=" vectors") as bar:
        for _, rows in vectors.chunks(index.ntotal):
            index.add(rows)
            bar.update(len(rows))
            if time.monotonic() - saved_at > _CHECKPOINT_SECONDS:
                _save(index, checkpoint)
                saved_at = time.monotonic()
    _save(index, checkpoint)
    checkpoint.replace(folder / FAISS_FILE)


def _empty_index(vectors: VectorFile, kind: Kind, similarity: Similarity) -> Any:
    metric = faiss.METRIC_L2 if similarity == "euclidean" else faiss.METRIC_INNER_PRODUCT
    index: Any
    if kind == "flat":
        return faiss.IndexFlat(vectors.width, metric)
    if kind == "hnsw":
        index = faiss.IndexHNSWFlat(vectors.width, 32, metric)
        index.hnsw.efConstruction, index.hnsw.efSearch = 100, 128
        return index
    available = min(vectors.count, _MAX_TRAINING_VECTORS)
    lists = min(4 * math.isqrt(vectors.count), available // _VECTORS_PER_CENTROID)
    longest = min(_MAX_CODE_BYTES, max(1, vectors.width // 4))
    code = max(size for size in range(1, longest + 1) if vectors.width % size == 0)
    index = faiss.index_factory(vectors.width, f"IVF{lists},PQ{code}np", metric)
    index.nprobe = min(lists, 64)
    if faiss.get_num_gpus():
        on_gpus = faiss.index_cpu_to_all_gpus(faiss.IndexFlat(vectors.width, metric))
        index.clustering_index = on_gpus
    index.train(vectors.sample(max(lists * _VECTORS_PER_CENTROID, MIN_IVFPQ_PASSAGES)))
    index.clustering_index = None
    return index


def _reserve(flat: Any, count: int) -> None:
    """A buffer that grows by doubling would for a moment hold the vectors twice."""
    used = flat.codes.size()
    flat.codes.resize(count * flat.code_size)
    flat.codes.resize(used)


def _save(index: Any, path: Path) -> None:
    scratch = path.with_suffix(".partial")
    try:
        faiss.write_index(index, str(scratch))
    except RuntimeError as error:
        raise UserError(f"Cannot write {scratch}. Check the disk's free space: {error}") from None
    flushed_size(scratch)
    scratch.replace(path)


class VectorSearch:
    def __init__(self, folder: Path, kind: Kind, effort: int | None, gpus: bool) -> None:
        """`effort` is how many lists (IVF-PQ) or candidates (HNSW) a search visits."""
        if gpus and not faiss.get_num_gpus():
            raise UserError(
                "index_gpus=True needs a GPU, and FAISS's GPU build. That shares its files with "
                'the CPU build, so it must come last: pip install ".[gpu]", and then '
                "pip install --force-reinstall --no-deps faiss-gpu"
            )
        try:
            self._index = faiss.read_index(str(folder / FAISS_FILE), faiss.IO_FLAG_MMAP_IFC)
        except RuntimeError:
            raise UserError(
                f"{folder / FAISS_FILE} is damaged, or needs a later FAISS. Build the index again."
            ) from None
        if effort:
            name = "efSearch" if kind == "hnsw" else "nprobe"
            faiss.ParameterSpace().set_index_parameter(self._index, name, effort)
        if gpus:
            options = faiss.GpuMultipleClonerOptions()
            # For IVF-PQ this halves only the lookup tables, without which long codes do not fit.
            options.shard, options.useFloat16 = True, kind == "ivfpq"
            try:
                self._index = faiss.index_cpu_to_all_gpus(self._index, options)
            except RuntimeError as error:  # too little memory, or a code length that GPUs lack
                raise UserError(
                    f"FAISS cannot put {folder} on the GPUs. Remove index_gpus=.\n{error}"
                ) from None

    def search(self, queries: Vectors, k: int) -> tuple[Vectors, NDArray[np.int64]]:
        """Scores and passage numbers, best first. The number -1 fills an empty place."""
        scores, numbers = self._index.search(queries, k)
        if self._index.metric_type == faiss.METRIC_L2:
            scores = -np.sqrt(np.maximum(scores, 0))
        return scores, numbers
