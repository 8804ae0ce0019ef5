"""The open setting, in which the model writes the answers."""

from typing import ClassVar

from more_itertools import always_iterable

from lm_eval_reasoning.contracts.evidence import Evidence
from lm_eval_reasoning.contracts.record import Doc, Record, Verdict
from lm_eval_reasoning.scorers.romqa import read_answers, set_scores, write_answers
from lm_eval_reasoning.tasks.romqa.common import Romqa, RomqaOptions


class OpenRomqa(Romqa[RomqaOptions]):
    setting = "open"
    options_model = RomqaOptions
    robust_metrics = ("f1", "precision_at_10")
    # The seq2seq inputs of github.com/facebookresearch/romqa.
    baseline_templates: ClassVar[dict[str, tuple[str, str]]] = {
        "natural": ("{{question}}", " : "),
        "constraints": ("{{question}}", " "),
    }

    def choose_template(self) -> None:
        super().choose_template()
        # A causal model would go on to make up the next example, which now opens differently.
        if self.options.baseline_inputs or not self.options.with_evidence:
            stop = "\n" if self.options.baseline_inputs else "\nList every answer"
            settings = self.config.generation_kwargs
            stops = [*always_iterable(settings.get("until")), stop]
            self.config.generation_kwargs = settings | {"until": list(dict.fromkeys(stops))}

    def as_asked(self, doc: Doc) -> Doc:
        return doc | {"target": write_answers(doc["answers"] or [])}

    def evidence(self, view: Doc) -> Evidence | None:
        if not self.options.with_evidence:
            return None
        separator = " ; " if self.options.baseline_inputs else " "
        return Evidence(view["question"], tuple(view["sentences"]), separator)

    def score(self, record: Record) -> Verdict:
        predicted, gold = read_answers(record.first_response), record.doc["answers"] or []
        metrics = {
            "f1": set_scores(predicted, gold).f1,
            "precision_at_10": set_scores(predicted, gold, k=10).precision,
        }
        # The official evaluator leaves out questions that have no answer.
        return Verdict(metrics if gold else {}, write_answers(predicted), {"predicted": predicted})
