"""The files that the authors of DPR and ATLAS published, which are not in transformers' format."""

from pathlib import Path
from typing import Any, NamedTuple

from lm_eval_reasoning.engines.hf.checkpoints import Weights, renamed, split
from lm_eval_reasoning.engines.hf.pickles import read_pickle
from lm_eval_reasoning.errors import UserError

_ATLAS_FILE = "model.pth.tar"


class Towers(NamedTuple):
    """The BERT weights of a retriever. `base` has their config and tokenizer."""

    base: str
    query: Weights
    # None where one encoder serves both sides.
    passage: Weights | None
    is_dpr: bool


class AtlasParts(NamedTuple):
    reader: Weights
    # The T5 that the reader was trained from, if the file names one that can be found.
    reader_base: str | None
    retriever: Towers


def published_file(name: str) -> Path | None:
    """The checkpoint that `name` is, or that an ATLAS folder holds."""
    path = Path(name).expanduser()
    return next((file for file in (path, path / _ATLAS_FILE) if file.is_file()), None)


def read_retriever(path: Path) -> Towers:
    saved = read_pickle(path)
    if "model_dict" in saved:
        query, passage = split(saved["model_dict"], path, "question_model.", "ctx_model.")
        base = _findable((saved.get("encoder_params") or {}).get("pretrained_model_cfg"))
        return Towers(base or "bert-base-uncased", query, passage, is_dpr=True)
    if {"model", "opt"} <= saved.keys():
        return _atlas_parts(saved, path).retriever
    raise UserError(
        f"{path} holds no retriever. A file must be DPR's .cp or ATLAS's {_ATLAS_FILE}. "
        "Name any other model by its folder."
    )


def read_atlas(path: Path) -> AtlasParts:
    return _atlas_parts(read_pickle(path, "model", "opt"), path)


def _atlas_parts(saved: dict[str, Any], path: Path) -> AtlasParts:
    weights = renamed(saved["model"], r"^(reader|retriever)\.module\.", r"\1.")
    passage: Weights | None = None
    if any(key.startswith("retriever.contriever.") for key in weights):
        reader, query = split(weights, path, "reader.", "retriever.contriever.")
    else:
        sides = ("retriever.query_contriever.", "retriever.passage_contriever.")
        reader, query, passage = split(weights, path, "reader.", *sides)
    reader_base, retriever_base = (
        _findable(getattr(saved["opt"], name, None))
        for name in ("reader_model_type", "retriever_model_path")
    )
    towers = Towers(retriever_base or "facebook/contriever", query, passage, is_dpr=False)
    return AtlasParts(reader, reader_base, towers)


def _findable(name: Any) -> str | None:
    """A checkpoint may name its base model by a folder on its authors' machine."""
    is_lost = not isinstance(name, str) or (Path(name).is_absolute() and not Path(name).is_dir())
    return None if is_lost else name
