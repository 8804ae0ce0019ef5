"""NLI4CT: does a statement follow from one or two clinical trial reports?"""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal

from lm_eval_reasoning.contracts.evidence import Evidence, Part
from lm_eval_reasoning.contracts.example import Example
from lm_eval_reasoning.contracts.record import Doc, Record, Verdict
from lm_eval_reasoning.contracts.request import Request
from lm_eval_reasoning.data import nli4ct
from lm_eval_reasoning.data.rows import field_name
from lm_eval_reasoning.data.sources import SAMPLES, file_hash
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.scorers.estimates import Estimate, mean_estimate, ratio_estimate
from lm_eval_reasoning.scorers.nli4ct import CONTRADICTION, LABELS, majority, read_verdict
from lm_eval_reasoning.scorers.nli4ct.metrics import ALTERING, ratios, robustness
from lm_eval_reasoning.scorers.ranking import best_options
from lm_eval_reasoning.tasks.options import Options, UserPath
from lm_eval_reasoning.tasks.sampled import SampledTask, SamplingOptions
from lm_eval_reasoning.tasks.trainable import TrainableTask

_HEADINGS = ("Primary trial evidence: ", "Secondary trial evidence: ")
# Exemplars are shown whole, so only those with this little evidence are drawn.
_EXEMPLAR_CHARACTERS = 400
# The signs of the reports that T5's vocabulary lacks.
_SPELT = {
    "<=": " less than or equal to ",
    "≤": " less than or equal to ",
    "≥": " greater than or equal to ",
    "<": " less than ",
    "^": " to the power ",
    "×": " x ",
    "±": " plus or minus ",
    "~": " about ",
    "μ": "micro",
    "µ": "micro",
}
_SIGNS = re.compile("|".join(map(re.escape, _SPELT)))


class TrialOptions(Options):
    split: Literal["train", "dev", "practice", "test"] = "dev"
    reports_dir: UserPath | None = None
    spell_signs: bool = False


class GenerativeOptions(TrialOptions, SamplingOptions):
    pass


class _Nli4ct[TrialOptionsT: TrialOptions](TrainableTask[TrialOptionsT]):
    family = "nli4ct"
    prompt_options = ("spell_signs",)
    directions: ClassVar[dict[str, bool | None]] = {"undecided": False, "unlabelled": None}

    def load_docs(self) -> list[Doc]:
        if self.options.reports_dir and not self.options.data_file:
            raise UserError(
                f"{self.name}: reports_dir holds the reports of a data_file. Name both."
            )
        split = self.options.split
        if path := self.chosen_file("nli4ct/statements.json"):
            statements = nli4ct.read_statements(path)
            if self.options.data == "sample" and split not in nli4ct.CONTRAST_SPLITS:
                statements = {key: row for key, row in statements.items() if not row.causal_type}
        else:
            statements = nli4ct.public_statements(split, self.public_file)
        return self._docs(statements, self._reports_source())

    @property
    def needs_sample_log(self) -> bool:
        return not any(doc["label"] for doc in self.eval_docs)

    def exemplars(self) -> list[Doc] | None:
        if self.options.data == "sample" or self.options.split == "train":
            return None
        archive = self.public_file(nli4ct.ARCHIVE)
        asked = {doc["statement"] for doc in self.eval_docs}
        return [
            doc
            for doc in self._docs(nli4ct.public_statements("train", self.public_file), archive)
            if sum(len(line) for lines in doc["reports"] for line in lines) <= _EXEMPLAR_CHARACTERS
            if doc["statement"] not in asked
        ]

    def _reports_source(self) -> Path:
        if self.options.data == "sample":
            return SAMPLES / "nli4ct"
        if not (folder := self.options.reports_dir):
            return self.public_file(nli4ct.ARCHIVE)
        if not folder.is_dir():
            raise UserError(f"{self.name}: reports_dir is {folder}, which is no folder.")
        return folder

    def _docs(self, statements: Mapping[str, nli4ct.Statement], source: Path) -> list[Doc]:
        """A control item stands with its contrast items, so `--limit` cuts at most one set."""
        trials = {t for row in statements.values() for t in (row.primary_id, row.secondary_id) if t}
        reports = nli4ct.read_reports(source, trials)
        if source == self.options.reports_dir:
            for path, _ in reports.values():
                self.data_files[str(path)] = {"sha256": file_hash(path), "pinned": False}

        def section(row: nli4ct.Statement, trial: str) -> list[str]:
            _, report = reports.get(trial.upper(), (None, None))
            if not (lines := getattr(report, field_name(row.section_id), None)):
                raise UserError(
                    f"{self.name}: statement {row.id} needs the section {row.section_id} of "
                    f"{trial}.json, which {source} does not hold. Name its folder as reports_dir."
                )
            return list(map(self._spelt, lines))

        sets: dict[str, list[Doc]] = {k: [] for k, row in statements.items() if not row.causal_type}
        for row in sorted(statements.values(), key=lambda row: bool(row.causal_type)):
            kind, control = row.causal_type or (None, row.id)
            sets[control].append(
                {
                    "id": row.id,
                    "statement": self._spelt(row.statement),
                    "section": row.section_id,
                    "reports": [section(row, t) for t in (row.primary_id, row.secondary_id) if t],
                    "label": row.label,
                    "target": row.label or "",
                    "causal_type": kind,
                    "intervention": row.intervention,
                    "control_id": control,
                    "control_label": statements[control].label,
                    "split_size": len(statements),
                }
            )
        return [doc for members in sets.values() for doc in members]

    def _spelt(self, text: str) -> str:
        return _SIGNS.sub(lambda sign: _SPELT[sign[0]], text) if self.options.spell_signs else text

    def evidence(self, view: Doc) -> Evidence:
        lines: list[str] = []
        parts = []
        for heading, report in zip(_HEADINGS, view["reports"], strict=False):
            parts.append(Part(heading, range(len(lines), len(lines) + len(report))))
            lines += report
        return Evidence(view["statement"], tuple(lines), options=LABELS, parts=tuple(parts))

    def cluster(self, doc: Doc) -> str:
        return str(doc["control_id"])

    def training_examples(self, doc: Doc) -> list[Example]:
        return super().training_examples(doc) if doc["label"] else []

    def verdict(self, doc: Doc, label: str, undecided: float, details: dict[str, Any]) -> Verdict:
        metrics = {"undecided": undecided}
        if doc["label"] and doc["causal_type"]:
            name, value = robustness(doc["causal_type"], doc["label"], doc["control_label"], label)
            metrics |= dict.fromkeys(_with_breakdown(name, doc), value)
            details["ratios"] = {"contrast_f1": ratios(doc["label"], label)["f1"]}
        elif doc["label"]:
            metrics["acc"] = float(label == doc["label"])
            details["ratios"] = ratios(doc["label"], label)
        return Verdict(metrics, label, details)

    def summarize(self, records: Sequence[Record]) -> dict[str, Estimate]:
        predicted = {record.doc["id"]: record.verdict.answer for record in records}
        pooled: dict[str, list[tuple[list[int], str]]] = defaultdict(list)
        paired: dict[str, list[tuple[float, str]]] = defaultdict(list)
        for record in records:
            doc, control = record.doc, self.cluster(record.doc)
            for name, pair in record.verdict.details.get("ratios", {}).items():
                pooled[name].append((pair, control))
            if doc["causal_type"] not in (None, ALTERING) and control in predicted:
                for name in _with_breakdown("paired_consistency", doc):
                    paired[name].append((record.verdict.answer == predicted[control], control))
        estimates = super().summarize(records)
        estimates |= {
            name: ratio_estimate(*zip(*rows, strict=True)) for name, rows in pooled.items()
        }
        estimates |= {
            name: mean_estimate(*zip(*rows, strict=True)) for name, rows in paired.items()
        }
        if unlabelled := sum(not record.doc["label"] for record in records):
            estimates["unlabelled"] = Estimate(unlabelled)
        return estimates


def _with_breakdown(metric: str, doc: Doc) -> list[str]:
    return [metric, f"{metric}_{doc['intervention'].lower()}"] if doc["intervention"] else [metric]


class Ranking(_Nli4ct[TrialOptions]):
    options_model = TrialOptions

    def doc_to_choice(self, doc: Doc, doc_to_choice: Any = None) -> list[str]:
        return list(LABELS)

    def construct_requests(self, doc: Doc, ctx: Any, **settings: Any) -> list[Request]:
        requests = super().construct_requests(doc, ctx, **settings)
        for request, label in zip(requests, LABELS, strict=True):
            request.option = label
        return requests

    @property
    def without_scoring(self) -> str:
        return f"Use {self.name}_gen, which reads a generated answer."

    def score(self, record: Record) -> Verdict:
        """By each label's whole probability. A mean over tokens would favour the longer label."""
        exchanges = zip(LABELS, record.exchanges, strict=True)
        scores = {label: exchange.responses[0][0] for label, exchange in exchanges}
        best, *tied = best_options(scores)
        label = CONTRADICTION if tied else best
        return self.verdict(record.doc, label, float(bool(tied)), {"scores": scores})


class Generative(_Nli4ct[GenerativeOptions], SampledTask[GenerativeOptions]):
    options_model = GenerativeOptions

    def score_round(self, records: Sequence[Record]) -> list[Verdict]:
        return self.score_batch(records)

    def score(self, record: Record) -> Verdict:
        answers = list(map(read_verdict, record.exchanges[0].responses))
        votes = Counter(filter(None, answers)).most_common()
        undecided = answers.count(None) / len(answers)
        details = {"answers": answers, "votes": list(map(list, votes))}
        return self.verdict(record.doc, majority(answers), undecided, details)
