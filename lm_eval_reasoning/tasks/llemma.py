"""Llemma's chain-of-thought tasks: MATH, GSM8K, OCW, MMLU-STEM and SAT."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from pydantic import Field

from lm_eval_reasoning.contracts.record import Doc, Record
from lm_eval_reasoning.data import llemma, llemma_exemplars
from lm_eval_reasoning.data.sources import SAMPLES, Source
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.scorers.estimates import Estimate
from lm_eval_reasoning.scorers.math import voting_rule
from lm_eval_reasoning.scorers.math.extraction import choice_answer, gsm8k_answer, math_answer
from lm_eval_reasoning.scorers.voting import Rule
from lm_eval_reasoning.tasks.harness import ReasoningTask
from lm_eval_reasoning.tasks.voting import VotingOptions, VotingTask

if TYPE_CHECKING:
    from lm_eval_reasoning.engines.base import Engine

_USE_BUNDLED = """use our own exemplars with --metadata '{"exemplars": "bundled"}'"""


class ExemplarOptions(VotingOptions):
    """Of the tasks whose published exemplars are a download."""

    exemplars: Literal["published", "bundled"] = "published"


class OcwOptions(ExemplarOptions):
    relative_tolerance: float = Field(0.01, ge=0, lt=1)


def math_docs(task: ReasoningTask[Any]) -> list[Doc]:
    """The MATH problems that a task's `dataset_name` names: a subject, or `math500`."""
    subject = task.config.dataset_name
    is_whole = subject == "math500"
    path = task.rows_file(llemma.MATH_500 if is_whole else llemma.MATH, "llemma_math.jsonl")
    docs = llemma.read_docs(path, llemma.MathRow)
    return docs if is_whole else llemma.of_subject(docs, subject, llemma.MATH_SUBJECTS, path)


def shared_question(doc: Doc) -> str | None:
    """A row with no subject is asked by every task of a group, and is one piece of evidence."""
    return None if doc["subject"] else repr(doc)


class Math(VotingTask[VotingOptions]):
    def load_docs(self) -> list[Doc]:
        return math_docs(self)

    def exemplars(self) -> list[Doc]:
        return llemma_exemplars.math_exemplars()

    def extract(self, completion: str) -> str | None:
        return math_answer(completion)

    def rule(self, doc: Doc) -> Rule:
        return voting_rule()

    def cluster(self, doc: Doc) -> str | None:
        return shared_question(doc)


class Gsm8k(VotingTask[VotingOptions]):
    def load_docs(self) -> list[Doc]:
        return llemma.read_docs(self.rows_file(llemma.GSM8K, "llemma_gsm8k.jsonl"), llemma.Gsm8kRow)

    def exemplars(self) -> list[Doc]:
        return llemma_exemplars.gsm8k_exemplars()

    def check_back_end(self, engine: "Engine", uses_chat_template: bool) -> None:
        # A chat model ends its own turn, and would be cut off after its first paragraph.
        if uses_chat_template and self.config.generation_kwargs["until"] == ["\n\n"]:
            self.config.generation_kwargs["until"] = ["\nQ:"]
        super().check_back_end(engine, uses_chat_template)

    def extract(self, completion: str) -> str | None:
        return gsm8k_answer(completion)

    def rule(self, doc: Doc) -> Rule:
        return voting_rule()


class MultipleChoice(VotingTask[ExemplarOptions]):
    """`dataset_name` is a subject of MMLU, or `sat`."""

    options_model = ExemplarOptions
    llemma_temperature = 0.3

    def load_docs(self) -> list[Doc]:
        subject = self.config.dataset_name
        if subject == "sat":
            docs = llemma.read_docs(
                self.rows_file(llemma.SAT, "llemma_sat.jsonl"), llemma.ChoiceRow
            )
        else:
            path = self.rows_file(llemma.MMLU_STEM, "llemma_mmlu_stem.jsonl")
            docs = llemma.read_docs(path, llemma.ChoiceRow)
            docs = llemma.of_subject(docs, subject, llemma.MMLU_SUBJECTS, path)
        prompt = _published(self, llemma_exemplars.CHOICE_PROMPT)
        self._exemplars = llemma_exemplars.choice_exemplars(
            prompt or SAMPLES / "llemma_choice_exemplars.txt"
        )
        return docs

    def exemplars(self) -> list[Doc]:
        return self._exemplars

    def extract(self, completion: str) -> str | None:
        return choice_answer(completion, llemma.LETTERS)

    def cluster(self, doc: Doc) -> str | None:
        return shared_question(doc)


class Ocw(VotingTask[OcwOptions]):
    options_model = OcwOptions
    directions: ClassVar[dict[str, bool | None]] = VotingTask.directions | {"skipped_rows": None}
    scoring_options = frozenset({"relative_tolerance"})

    def load_docs(self) -> list[Doc]:
        docs = llemma.read_docs(self.rows_file(llemma.OCW, "llemma_ocw.jsonl"), llemma.OcwRow)
        published = _published(self, llemma.OCW)
        shown = llemma.read_docs(published or SAMPLES / "llemma_ocw_exemplars.jsonl", llemma.OcwRow)
        if published:
            by_key = {llemma.problem_key(doc): doc for doc in shown}
            shown = [by_key[key] for key in llemma.OCW_EXEMPLARS]
        self._exemplars = list(map(llemma_exemplars.ocw_exemplar, shown))
        keys = set(map(llemma.problem_key, shown))
        kept = [doc for doc in docs if llemma.problem_key(doc) not in keys]
        if not kept:
            raise UserError(f"{self.name}: every row is an exemplar. Add rows, or {_USE_BUNDLED}.")
        self.config.metadata["skipped_rows"] = len(docs) - len(kept)
        return kept

    def exemplars(self) -> list[Doc]:
        return self._exemplars

    def extract(self, completion: str) -> str | None:
        return math_answer(completion)

    def rule(self, doc: Doc) -> Rule:
        is_numeric = doc["answer_type"] == "numeric"
        return voting_rule(relative_tolerance=self.options.relative_tolerance if is_numeric else 0)

    def summarize(self, records: Sequence[Record]) -> dict[str, Estimate]:
        skipped = self.config.metadata.get("skipped_rows")
        return super().summarize(records) | ({"skipped_rows": Estimate(skipped)} if skipped else {})


def _published(task: VotingTask[Any], source: Source) -> Path | None:
    """The file of the published exemplars, or None where the bundled ones serve."""
    if task.options.data == "sample" or task.options.exemplars == "bundled":
        return None
    return task.public_file(replace(source, alternatives=(_USE_BUNDLED,)))
