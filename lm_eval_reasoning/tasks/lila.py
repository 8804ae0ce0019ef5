"""Lila: answer a question with a program that prints the result."""

from collections.abc import Sequence
from typing import ClassVar, Literal

from lm_eval_reasoning.contracts.record import Doc, Record, Verdict
from lm_eval_reasoning.data import lila
from lm_eval_reasoning.data.sources import SAMPLES
from lm_eval_reasoning.scorers.lila import answer_is_code, code_scores, program_scores
from lm_eval_reasoning.scorers.programs import (
    ProgramAnswer,
    extract_code,
    failure_rates,
    printed_answers,
)
from lm_eval_reasoning.tasks.exemplars import ExemplarChoice, WithExemplars
from lm_eval_reasoning.tasks.sandboxed import (
    FAILURE_DIRECTIONS,
    Sandboxed,
    SandboxOptions,
    run_notes,
)

_NO_GOLD = "The row has no output_answer, and no output_program that prints one."


class LilaOptions(SandboxOptions, ExemplarChoice):
    split: Literal["test", "validation"] = "test"


class Lila(Sandboxed[LilaOptions], WithExemplars[LilaOptions]):
    """`dataset_name` is a config of allenai/lila."""

    options_model = LilaOptions
    directions: ClassVar[dict[str, bool | None]] = FAILURE_DIRECTIONS
    scoring_options = frozenset({"program_timeout"})
    pools_documents = True

    def load_docs(self) -> list[Doc]:
        config = self.config.dataset_name
        path = self.rows_file(lila.source(config, self.options.split), "lila.jsonl")
        docs = lila.read_docs(path, config)
        if self.shows_published:
            pool = lila.read_docs(self.exemplar_file(lila.source(config, "train")), config)
        else:
            pool = lila.read_docs(SAMPLES / "lila_exemplars.jsonl", config)
        asked = {doc["input"] for doc in docs}
        self.keep_exemplars(
            [row for row in pool if row["output_program"].strip() and row["input"] not in asked]
        )
        return docs

    def score_batch(self, records: Sequence[Record]) -> list[Verdict]:
        texts = [
            text
            for record in records
            if not answer_is_code(record.doc["dataset"])
            for text in (record.first_response, record.doc["output_program"])
        ]
        answers = printed_answers(texts, self.options.program_timeout, self.parents)
        runs = dict(zip(texts, answers, strict=True))
        return [
            _code_verdict(record)
            if answer_is_code(record.doc["dataset"])
            else _run_verdict(record, runs)
            for record in records
        ]


def _code_verdict(record: Record) -> Verdict:
    completion, gold = record.first_response, record.doc["output_answer"]
    if not gold.strip():
        return Verdict(error=_NO_GOLD)
    return Verdict(code_scores(completion, gold) | failure_rates([None]), extract_code(completion))


def _run_verdict(record: Record, runs: dict[str, ProgramAnswer]) -> Verdict:
    run, gold_run = runs[record.first_response], runs[record.doc["output_program"]]
    gold = record.doc["output_answer"]
    details = run_notes(run) | {"gold_output": gold_run.answer}
    if not gold.strip() and gold_run.answer is None:
        return Verdict(details=details, error=_NO_GOLD)
    metrics = program_scores(run, gold, gold_run) | failure_rates([run.failure])
    return Verdict(metrics, run.answer or "", details)
