"""What an index says about itself. The manifest is written last, so it marks a finished index."""

import json
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel

from lm_eval_reasoning.errors import NewerFormatError, UserError
from lm_eval_reasoning.files import atomic_path

INDEX_FORMAT = 1
MANIFEST = "index.json"
WORK_FOLDER = ".building"

type Kind = Literal["flat", "hnsw", "ivfpq", "bm25"]
type Similarity = Literal["dot", "cosine", "euclidean"]


class CorpusFacts(BaseModel):
    source: str
    passages: int
    empty_rows: int
    # Of the ids and texts, so it does not depend on the files' format or place.
    fingerprint: str


class EncoderFacts(BaseModel):
    retriever: str
    passage_encoder: str | None
    similarity: Similarity
    # A hash of both sides' weights.
    weights: str
    max_tokens: int
    # One text's vector as a query and as a passage. It shows the tokenizer, pooling and prompts.
    probe: list[list[float]]


class Manifest(BaseModel):
    format: int = INDEX_FORMAT
    kind: Kind
    corpus: CorpusFacts
    encoder: EncoderFacts | None = None
    # The size of each file in bytes.
    files: dict[str, int] = {}

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            values = json.loads(path.read_bytes())
            if (found := values["format"]) <= INDEX_FORMAT:
                return cls.model_validate(values)
        except ValueError, KeyError, TypeError:
            raise UserError(f"{path} is damaged. Delete the index and build it again.") from None
        raise NewerFormatError(path, found, INDEX_FORMAT)

    def write(self, path: Path) -> None:
        with atomic_path(path) as scratch:
            scratch.write_text(self.model_dump_json() + "\n", encoding="utf-8")

    def check_files(self, folder: Path) -> None:
        for name, size in self.files.items():
            path = folder / name
            if (found := path.stat().st_size if path.is_file() else 0) != size:
                raise UserError(
                    f"{path} is cut off or damaged: it has {found:,} bytes, not {size:,}. "
                    "Copy the index again, or delete it and build it again."
                )


def read_manifest(folder: Path) -> Manifest:
    """The manifest of a finished index whose files are whole."""
    if not (folder / MANIFEST).is_file():
        if (folder / WORK_FOLDER).is_dir():
            raise UserError(
                f"The index {folder} is unfinished. Repeat its `lm-eval-reasoning index` command, "
                "which goes on where it stopped."
            )
        raise UserError(f"{folder} is no index. Build one with `lm-eval-reasoning index`.")
    manifest = Manifest.read(folder / MANIFEST)
    manifest.check_files(folder)
    return manifest
