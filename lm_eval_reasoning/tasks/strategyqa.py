"""StrategyQA: yes-or-no questions whose reasoning steps are left unsaid."""

from typing import Any, Literal

from lm_eval_reasoning.contracts.evidence import YES_OR_NO, Evidence
from lm_eval_reasoning.contracts.record import Doc, Record, Verdict
from lm_eval_reasoning.data import strategyqa
from lm_eval_reasoning.data.rows import read_rows
from lm_eval_reasoning.data.sources import SAMPLES
from lm_eval_reasoning.data.statements import QuestionRow
from lm_eval_reasoning.scorers.ranking import is_hit
from lm_eval_reasoning.tasks import statements


class YesNoOptions(statements.QuestionOptions):
    fewshot: Literal["boolean"] | None = None


class QuestionAnswering(statements.Answering):
    """Ranks yes against no, or reads a generated answer, as the task's `output_type` says."""

    family = "strategyqa"
    options_model = YesNoOptions
    without_scoring = "Use strategyqa_qa_gen, which reads a generated answer."

    def all_docs(self) -> list[Doc]:
        path = self.rows_file(strategyqa.QA_SOURCE, "strategyqa_qa.jsonl")
        return statements.as_docs(read_rows(path, strategyqa.YesNoRow))

    def read_demonstrations(self) -> list[QuestionRow]:
        if self.options.data == "sample":
            return [*read_rows(SAMPLES / "strategyqa_fewshot.jsonl", strategyqa.YesNoRow)]
        return strategyqa.read_exemplars(self.public_file(strategyqa.EXEMPLAR_SOURCE))

    def evidence(self, view: Doc) -> Evidence:
        return self.question_evidence(view, YES_OR_NO)

    def doc_to_choice(self, doc: Doc, doc_to_choice: Any = None) -> list[str]:
        return list(self.options_of(doc))

    def score(self, record: Record) -> Verdict:
        truth = record.doc["answer"][0]
        if self.request_kind == "choose":
            return self.score_options(record, truth)
        verdict = super().score(record)
        verdict.metrics["acc_generated"] = float(is_hit([verdict.answer], truth))
        return verdict


class _Masked(statements.MaskedTask):
    family = "strategyqa"

    def all_docs(self) -> list[Doc]:
        path = self.rows_file(strategyqa.LM_SOURCE, "strategyqa_lm.jsonl")
        return statements.as_docs(read_rows(path, self.row_model))


class Ranking(_Masked, statements.Ranking):
    pass


class Prediction(_Masked, statements.Prediction):
    pass
