"""`lm-eval-reasoning index`."""

import argparse
from pathlib import Path
from typing import Any

from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.plugin.config import comma_separated


def main(arguments: list[str]) -> None:
    given = _parser().parse_args(arguments)
    if bool(given.files) == bool(given.dataset):
        raise UserError("Name the corpus either as files or with --dataset.")
    if not (given.retriever or given.kind == "bm25"):
        raise UserError("Name the --retriever: bm25, contriever, dpr, a hub id or a folder.")
    by_words = (given.retriever or "bm25").lower() == "bm25"
    kind: Any = given.kind or ("bm25" if by_words else "flat")
    if by_words != (kind == "bm25"):
        raise UserError(f"--retriever {given.retriever} makes no {kind} index. Leave out --kind.")
    from lm_eval_reasoning.data.corpus import Corpus
    from lm_eval_reasoning.retrieval.index.build import build_index

    def load_embedder() -> Any:
        from lm_eval_reasoning.engines.devices import side_device
        from lm_eval_reasoning.retrieval.index.embedder import Embedder

        return Embedder(given.retriever, given.passage_encoder, side_device(given.device))

    corpus = Corpus(
        [path.expanduser() for path in given.files],
        dataset=given.dataset,
        dataset_config=given.dataset_config,
        split=given.split,
        revision=given.revision,
        text_field=given.text_field,
        title_field=given.title_field,
        id_field=given.id_field,
        columns=comma_separated(given.columns),
        quotes=not given.no_quotes,
    )
    folder = given.output_path.expanduser()
    facts = build_index(corpus, folder, kind, load_embedder).corpus
    empty = f" ({facts.empty_rows:,} empty rows left out)" if facts.empty_rows else ""
    print(f"A {kind} index of {facts.passages:,} passages{empty}, fingerprint {facts.fingerprint}")
    print(f"Use it with: --model rag --model_args pretrained=MODEL,index={folder}")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="lm-eval-reasoning index",
        description="Build a corpus index for index=. After a stop, the same command resumes.",
    )
    add = parser.add_argument
    add("files", nargs="*", type=Path, help="JSON Lines, TSV or CSV (also .gz, .bz2), or Parquet")
    add("--output_path", type=Path, required=True, help="a folder for the index")
    add("--retriever", help="bm25, contriever, dpr, a hub id or a folder")
    add("--passage_encoder", help="a second model, for the passages")
    add("--kind", type=str.lower, choices=("flat", "hnsw", "ivfpq", "bm25"), help="default: flat")
    add("--device", help="where the encoder runs (default: a GPU if there is one)")
    add = parser.add_argument_group("fields").add_argument
    add("--text_field", default="text")
    add("--title_field", help="default: title, if there is one; '' leaves it out")
    add("--id_field", help="default: id, _id or docid, or else the row's number from 0")
    add("--columns", nargs="+", default=[], help="names for a table with no header: id,text")
    add("--no_quotes", action="store_true", help="quotes in a table are plain text")
    add = parser.add_argument_group("a dataset in place of files").add_argument
    add("--dataset", help="a hub id or a folder")
    add("--dataset_config")
    add("--split", default="train")
    add("--revision")
    return parser
