"""What RoMQA's three settings share: options, loading and the metrics by cluster."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal

from lm_eval_reasoning.contracts.example import Example
from lm_eval_reasoning.contracts.record import Doc, Record
from lm_eval_reasoning.data import romqa
from lm_eval_reasoning.data.romqa.records import ORIGINS
from lm_eval_reasoning.data.romqa.splits import Split, read_split, require_labels
from lm_eval_reasoning.data.sources import cache_folder
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.scorers.estimates import Estimate, mean_estimate
from lm_eval_reasoning.scorers.romqa import cluster_minima
from lm_eval_reasoning.tasks.options import Options, UserPath
from lm_eval_reasoning.tasks.trainable import TrainableTask


class RomqaOptions(Options):
    romqa_dir: UserPath | None = None
    split: Literal["dev", "train", "test"] = "dev"
    with_evidence: bool = True
    question_form: Literal["natural", "constraints"] = "natural"
    # The inputs of the paper's fine-tuned baselines, in place of the task's prompt.
    baseline_inputs: bool = False


class Romqa[RomqaOptionsT: RomqaOptions](TrainableTask[RomqaOptionsT]):
    family = "romqa"
    prompt_options = ("baseline_inputs", "question_form", "with_evidence")
    setting: ClassVar[romqa.Setting]
    # The fields of a document that scoring needs.
    label_fields: ClassVar[list[str]] = ["answers"]
    # The metrics whose minimum in each cluster is reported.
    robust_metrics: ClassVar[tuple[str, ...]]
    # By question form, the opening of a baseline's input and what joins the evidence to it.
    baseline_templates: ClassVar[dict[str, tuple[str, str]]]
    directions: ClassVar[dict[str, bool | None]] = dict.fromkeys(
        ["cut_clusters", "unanswerable", "unlabelled", "tied_candidates"]
    )

    def __init__(self, config: dict[str, Any]) -> None:
        self._splits: dict[str, Split] = {}
        super().__init__(config)
        self._own_templates = self.config.doc_to_text, self.fewshot_cfg.doc_to_text
        self.choose_template()

    def reword(self) -> None:
        self._splits.clear()
        super().reword()
        self.choose_template()

    def choose_template(self) -> None:
        self.config.doc_to_text, self.fewshot_cfg.doc_to_text = self._own_templates
        if self.options.baseline_inputs:
            opening, joint = self.baseline_templates[self.options.question_form]
            template = opening + (joint + "{{evidence}}") * self.options.with_evidence
            self.config.doc_to_text = self.fewshot_cfg.doc_to_text = template

    @property
    def needs_sample_log(self) -> bool:
        """A run with no scores leaves nothing but its log, which holds the submission."""
        return self.options.split == "test"

    def load_docs(self) -> list[Doc]:
        docs = self._docs(self.options.split)
        origins = {doc["origin"] for doc in docs}
        if origin := next((name for name in ORIGINS if name in origins), None):
            self.config.task_alias = f"{self.name} ({ORIGINS[origin]})"
            self.config.metadata["origin"] = ORIGINS[origin]
        return docs

    def exemplars(self) -> list[Doc] | None:
        if self.options.data_file and self.options.split == "test":
            raise UserError(
                f"{self.name}: a test file has no answers to show. Leave out --num_fewshot, or "
                "name a folder that also has the training split as romqa_dir."
            )
        if self.options.data_file or self.options.split == "train":
            return None
        return [doc for doc in self._docs("train") if doc["answers"]]

    def _docs(self, split: str) -> list[Doc]:
        """A cluster's questions are put together, so that `--limit` cuts at most one cluster."""
        if split not in self._splits:
            self._splits[split] = self._read(split)
        read = self._splits[split].docs
        withheld = dict.fromkeys(self.label_fields if split == "test" else ())
        clusters: dict[str, list[Doc]] = {}
        for place, doc in enumerate(read):
            facts: Doc = {"split": split, "place": place, "split_size": len(read)}
            if self.options.question_form == "constraints":
                facts["question"] = f"what {doc['query']}?"
            clusters.setdefault(doc["cluster_id"], []).append(doc | facts | withheld)
        docs = []
        for members in clusters.values():
            size = sum(bool(doc["answers"]) for doc in members)
            docs += [self.as_asked(doc | {"cluster_size": size}) for doc in members]
        return docs

    def as_asked(self, doc: Doc) -> Doc:
        """The document with its `target`."""
        raise NotImplementedError

    def _read(self, split: str) -> Split:
        path = self.chosen_file(f"romqa_{split}.jsonl") or self._file(split)
        read = read_split(path, self.setting, self.data_files.get(str(path), {}).get("sha256"))
        if split != "test":
            advice = "For a file with no labels, set the option split=test."
            require_labels(read.docs, path, self.label_fields, advice)
        for number, doc in enumerate(read.docs, 1):
            if fault := self.fault(doc):
                raise UserError(f"{self.name}: {path}, row {number} (id {doc['id']}) {fault}")
        return read

    def fault(self, doc: Doc) -> str | None:
        """Why the document cannot be asked with these options."""
        if self.options.question_form == "constraints" and not doc["query"]:
            return "has no constraints. Use question_form=natural."
        return None

    def _file(self, split: str) -> Path:
        name = romqa.file_name(self.setting, split)
        if self.options.romqa_dir:
            return self.local_file(romqa.find_in_folder(self.options.romqa_dir, name))
        archive = self.public_file(romqa.ARCHIVE)
        version = self.data_files[romqa.ARCHIVE.path]["sha256"]
        return romqa.unpack(archive, name, cache_folder() / "romqa" / version)

    def training_examples(self, doc: Doc) -> list[Example]:
        return [] if doc["answers"] is None else super().training_examples(doc)

    def cluster(self, doc: Doc) -> str:
        return str(doc["cluster_id"])

    def summarize(self, records: Sequence[Record]) -> dict[str, Estimate]:
        estimates = super().summarize(records)
        answerable = [record for record in records if record.doc["answers"]]
        seen = Counter(self.cluster(record.doc) for record in answerable)
        # The minimum over part of a cluster is too high, so only whole clusters count.
        whole = [r for r in answerable if seen[self.cluster(r.doc)] == r.doc["cluster_size"]]
        clusters = [self.cluster(record.doc) for record in whole]
        for metric in self.robust_metrics if whole else []:
            # A question with no answer among its candidates has no F1, and counts as 0 here.
            values = (record.verdict.metrics.get(metric, 0.0) for record in whole)
            estimates[f"cluster_min_{metric}"] = mean_estimate(cluster_minima(values, clusters))
        counts = {
            "cut_clusters": len(seen) - len(set(clusters)),
            "unanswerable": sum(record.doc["answers"] == [] for record in records),
            "unlabelled": sum(record.doc["answers"] is None for record in records),
            "tied_candidates": sum(record.verdict.details.get("tied", 0) for record in records),
        }
        return estimates | {name: Estimate(count) for name, count in counts.items() if count}
