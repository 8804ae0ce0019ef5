"""RoMQA: list every entity that fits a question, and stay right across related questions."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar, Literal

from lm_eval_reasoning.contracts.evidence import Evidence
from lm_eval_reasoning.contracts.record import Doc, Record, Verdict
from lm_eval_reasoning.data import romqa
from lm_eval_reasoning.data.rows import read_rows
from lm_eval_reasoning.data.sources import cache_folder
from lm_eval_reasoning.scorers.estimates import Estimate, mean_estimate
from lm_eval_reasoning.scorers.romqa import cluster_minima, read_answers, set_scores, write_answers
from lm_eval_reasoning.tasks.harness import ReasoningTask
from lm_eval_reasoning.tasks.options import Options, UserPath


class RomqaOptions(Options):
    romqa_dir: UserPath | None = None
    split: Literal["dev", "train"] = "dev"


class OpenRomqa(ReasoningTask[RomqaOptions]):
    family = "romqa"
    options_model = RomqaOptions
    directions: ClassVar[dict[str, bool | None]] = {"cut_clusters": None, "unanswerable": None}

    def load_docs(self) -> list[Doc]:
        return _read_docs(self.chosen_file("romqa_open.jsonl") or self._file(self.options.split))

    def exemplars(self) -> list[Doc] | None:
        if self.options.data == "sample" or self.options.data_file or self.options.split == "train":
            return None
        return [doc for doc in _read_docs(self._file("train")) if doc["answers"]]

    def _file(self, split: str) -> Path:
        name = romqa.file_name("open", split)
        if self.options.romqa_dir:
            return self.local_file(romqa.find_in_folder(self.options.romqa_dir, name))
        archive = self.public_file(romqa.ARCHIVE)
        version = self.data_files[romqa.ARCHIVE.path]["sha256"]
        return romqa.unpack(archive, name, cache_folder() / "romqa" / version)

    def evidence(self, view: Doc) -> Evidence:
        return Evidence(view["question"], tuple(view["sentences"]))

    def cluster(self, doc: Doc) -> str:
        return str(doc["cluster_id"])

    def score(self, record: Record) -> Verdict:
        predicted, gold = read_answers(record.first_response), record.doc["answers"]
        metrics = {
            "f1": set_scores(predicted, gold).f1,
            "precision_at_10": set_scores(predicted, gold, k=10).precision,
        }
        # The official evaluator leaves out questions that have no answer.
        return Verdict(metrics if gold else {}, write_answers(predicted), {"predicted": predicted})

    def summarize(self, records: Sequence[Record]) -> dict[str, Estimate]:
        estimates = super().summarize(records)
        answerable = [record for record in records if record.doc["answers"]]
        seen = Counter(self.cluster(record.doc) for record in answerable)
        # The minimum over part of a cluster is too high, so only whole clusters count.
        whole = [r for r in answerable if seen[self.cluster(r.doc)] == r.doc["cluster_size"]]
        clusters = [self.cluster(record.doc) for record in whole]
        for metric in list(estimates) if whole else []:
            minima = cluster_minima((record.verdict.metrics[metric] for record in whole), clusters)
            estimates[f"cluster_min_{metric}"] = mean_estimate(minima)
        counts = {
            "cut_clusters": len(seen) - len(set(clusters)),
            "unanswerable": len(records) - len(answerable),
        }
        return estimates | {name: Estimate(count) for name, count in counts.items() if count}


def _read_docs(path: Path) -> list[Doc]:
    """A cluster's questions are put together, so that `--limit` cuts at most one cluster."""
    clusters: dict[str, list[romqa.OpenRecord]] = {}
    for record in read_rows(path, romqa.OpenRecord):
        clusters.setdefault(record.cluster_id, []).append(record)
    docs = []
    for members in clusters.values():
        size = sum(bool(record.complete_answer) for record in members)
        for record in members:
            answers = list(dict.fromkeys(entity.text for entity in record.complete_answer))
            docs.append(
                {
                    "id": record.id,
                    "cluster_id": record.cluster_id,
                    "cluster_size": size,
                    "question": record.question,
                    "sentences": record.dpr,
                    "answers": answers,
                    "target": write_answers(answers),
                }
            )
    return docs
