"""The steps of `prepare romqa`, in order. Each resumes where it stopped."""

import bz2
import json
import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, get_args

from more_itertools import chunked
from tqdm import tqdm

from lm_eval_reasoning.data.romqa import Setting, file_name
from lm_eval_reasoning.data.romqa.files import atomic_path_under_lock
from lm_eval_reasoning.data.romqa.records import ORIGINS, Origin
from lm_eval_reasoning.data.sources import file_hash
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.preparation.romqa.annotations import annotation_files, read_annotations
from lm_eval_reasoning.preparation.romqa.database import BUILD_FORMAT, Database, open_database
from lm_eval_reasoning.preparation.romqa.graph import GRAPH_TABLES, build_graph
from lm_eval_reasoning.preparation.romqa.identifiers import Constraint, Question
from lm_eval_reasoning.preparation.romqa.records import Record, Records
from lm_eval_reasoning.preparation.romqa.sampling import Sampler
from lm_eval_reasoning.preparation.romqa.trex import trex_files

logger = logging.getLogger(__name__)

# The paper's encoders.
_DPR = "sentence-transformers/facebook-dpr-{}_encoder-multiset-base"
_SPLITS = ("dev", "test", "train")
_QUESTIONS_PER_SAVE = 16
_ANOTHER_GRAPH = "Delete it to start again, or name another file as --graph."
_WORK_TABLES = """
CREATE TABLE questions (place INTEGER PRIMARY KEY, split, question);
CREATE TABLE records (file, place, packed, PRIMARY KEY (file, place));
"""


@dataclass(frozen=True)
class Build:
    """What the user asks for."""

    output_path: Path
    trex: Path
    wikidata: Path
    annotations: Path | None
    graph: Path | None
    settings: Sequence[Setting]
    clusters: int
    seed: int
    retriever: str | None
    passage_encoder: str | None
    spacy_model: str | None
    device: str | None

    @property
    def encoders(self) -> tuple[str, str | None]:
        if self.retriever:
            return self.retriever, self.passage_encoder
        return _DPR.format("question"), self.passage_encoder or _DPR.format("ctx")

    @property
    def origin(self) -> Origin:
        return "rebuilt" if self.annotations else "sampled"


def prepare_romqa(asked: Build) -> Iterator[str]:
    """Yields a line on each file that was written, and one on what the data is."""
    folder = asked.output_path
    work_path, graph_path = folder / "questions.sqlite", asked.graph or folder / "graph.sqlite"
    _check_paths(asked, work_path)
    files = annotation_files(asked.annotations) if asked.annotations else {}
    # What can be wrong is found before the hours of reading start.
    for _ in _annotated(files):
        pass
    models = _load_models(asked) if set(asked.settings) != {"gold"} else None
    sources = {
        "trex": _hashes(trex_files(asked.trex)),
        "wikidata": _hashes([asked.wikidata]),
        "annotations": _hashes(files.values()),
    }
    sampling = {} if files else {"seed": asked.seed, "clusters": asked.clusters}
    retrieval = {"retriever": [*asked.encoders], "spacy_model": asked.spacy_model} if models else {}
    anew = f"Name another --output_path. With the same sources, --graph {graph_path} saves time."
    with (
        open_database(graph_path, GRAPH_TABLES, sources, _ANOTHER_GRAPH) as graph,
        open_database(work_path, _WORK_TABLES, sources | sampling | retrieval, anew) as work,
    ):
        build_graph(graph, asked.trex, asked.wikidata, (q for _, q in _annotated(files)))
        if not work.progress("questions"):
            work.use(*sources, *sampling)
            sampled = () if files else Sampler(graph, asked.seed).questions(asked.clusters)
            _save_questions(work, sampled or _annotated(files))
        search = None
        if models:
            from lm_eval_reasoning.preparation.romqa.okapi import index_documents
            from lm_eval_reasoning.preparation.romqa.sentences import SentenceSearch

            index_documents(graph)
            search = SentenceSearch(graph, *models)
            work.use(*retrieval)
        records, sizes = Records(graph, search, asked.origin), work.progress("questions")
        for setting in asked.settings:
            for split in filter(sizes.get, _SPLITS):
                _add_evidence(work, records, setting, split)
                path = _write_records(work, folder, file_name(setting, split))
                yield f"{path}: {sizes[split]:,} questions"
        if not files:
            yield f"{_write_test_labels(work, records, folder)}: the test split's answers"
        about = {
            "format": BUILD_FORMAT,
            "data": ORIGINS[asked.origin],
            "sha256": sources,
            **sampling,
            **{name: work.progress(f"input {name}") for name in ("retriever", "spacy_model")},
            "questions": sizes,
            "graph": {
                name: graph.count(name) for name in ("ents", "props", "trips", "evidence", "docs")
            },
            "without_label": _without_label(work, records),
        }
        with atomic_path_under_lock(folder / "about.json") as scratch:
            scratch.write_text(json.dumps(about, indent=1) + "\n", encoding="utf-8")
    yield f"Scores on this data ({about['data']}) cannot be compared with the paper's."


def _check_paths(asked: Build, work_path: Path) -> None:
    if not asked.trex.exists():
        raise UserError(f"--trex names {asked.trex}, which does not exist. Check the path.")
    if asked.output_path.resolve().is_relative_to(asked.trex.resolve()):
        raise UserError("--output_path lies in --trex, where it would be read. Name another.")
    if not asked.wikidata.is_file():
        raise UserError(f"--wikidata names {asked.wikidata}, which is no file. Check the path.")
    names = [
        file_name(setting, split) for setting in get_args(Setting.__value__) for split in _SPLITS
    ]
    if not work_path.exists() and any((asked.output_path / name).exists() for name in names):
        raise UserError(f"{asked.output_path} already holds RoMQA files. Name another folder.")


def _load_models(asked: Build) -> tuple[Any, Any]:
    from lm_eval_reasoning.engines.devices import side_device
    from lm_eval_reasoning.preparation.romqa.sentences import load_dense, load_splitter

    splitter = load_splitter(asked.spacy_model) if asked.spacy_model else None
    return load_dense(*asked.encoders, side_device(asked.device)), splitter


def _hashes(paths: Iterable[Path]) -> list[str]:
    return [file_hash(path) for path in tqdm(list(paths), "Checking sources", delay=2)]


def _annotated(files: dict[str, Path]) -> Iterator[tuple[str, Question]]:
    for split, path in files.items():
        yield from ((split, question) for question in read_annotations(path, split))


def _save_questions(work: Database, questions: Iterable[tuple[str, Question]]) -> None:
    sizes: Counter[str] = Counter()
    for split, question in questions:
        work.execute("INSERT INTO questions VALUES (NULL, ?, ?)", (split, json.dumps(question)))
        sizes[split] += 1
    work.save("questions", sizes)


def _questions(work: Database, split: str) -> Iterator[Question]:
    for place in work.column("SELECT place FROM questions WHERE split = ? ORDER BY place", split):
        (saved,) = work.column("SELECT question FROM questions WHERE place = ?", place)
        question = Question(*json.loads(saved))
        yield question._replace(constraints=[Constraint(*own) for own in question.constraints])


def _unlabelled(question: Question) -> Question:
    return question._replace(answers=None, candidates=[(e, None) for e, _ in question.candidates])


def _packed(records: Iterable[Record], is_first: bool) -> bytes:
    """A part of an array as a bz2 stream. A file is such streams, one after another."""
    return bz2.compress(
        (("[\n" if is_first else ",\n") + ",\n".join(map(json.dumps, records))).encode()
    )


def _add_evidence(work: Database, records: Records, setting: Setting, split: str) -> None:
    name = file_name(setting, split)
    done, total = work.progress(name, 0), work.progress("questions")[split]
    questions = islice(_questions(work, split), done, None)
    with tqdm(desc=name, initial=done, total=total, unit=" questions") as bar:
        for batch in chunked(questions, _QUESTIONS_PER_SAVE):
            built = records.with_evidence(
                setting, [*map(_unlabelled, batch)] if split == "test" else batch
            )
            work.execute(
                "INSERT INTO records VALUES (?, ?, ?)", (name, done, _packed(built, not done))
            )
            work.save(name, done := done + len(batch))
            bar.update(len(batch))


def _write_streams(path: Path, streams: Iterable[bytes]) -> Path:
    with atomic_path_under_lock(path) as scratch, scratch.open("wb") as file:
        file.writelines(streams)
        file.write(bz2.compress(b"\n]\n"))
    return path


def _write_records(work: Database, folder: Path, name: str) -> Path:
    rows = work.execute("SELECT packed FROM records WHERE file = ? ORDER BY place", (name,))
    return _write_streams(folder / name, (packed for (packed,) in rows))


def _write_test_labels(work: Database, records: Records, folder: Path) -> Path:
    """No leaderboard holds the answers to sampled questions, so `score` is given them."""
    batches = chunked(map(records.labelled, _questions(work, "test")), _QUESTIONS_PER_SAVE)
    streams = (_packed(batch, not place) for place, batch in enumerate(batches))
    return _write_streams(folder / "test.answers.json.bz2", streams)


def _without_label(work: Database, records: Records) -> list[str]:
    """The ids that the dump does not name, also in questions that were built before a resume."""
    for split in _SPLITS:
        for question in _questions(work, split):
            records.labelled(question)
    if unknown := sorted(records.names.unknown):
        logger.warning(
            "The dump has no English label for %d annotated ids, such as %s. Each keeps its id "
            "as its label, and about.json lists them.",
            len(unknown),
            unknown[0],
        )
    return unknown
