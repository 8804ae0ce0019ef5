"""Llemma's chain-of-thought tasks: MATH, GSM8K, OCW, MMLU-STEM and SAT."""

from typing import TYPE_CHECKING, Any

from pydantic import Field

from lm_eval_reasoning.contracts.record import Doc
from lm_eval_reasoning.data import llemma, llemma_exemplars
from lm_eval_reasoning.data.llemma_rows import LETTERS, ChoiceRow, Gsm8kRow, MathRow, OcwRow
from lm_eval_reasoning.data.sources import SAMPLES
from lm_eval_reasoning.scorers.math import voting_rule
from lm_eval_reasoning.scorers.math.extraction import choice_answer, gsm8k_answer, math_answer
from lm_eval_reasoning.scorers.voting import Rule
from lm_eval_reasoning.tasks.exemplars import ExemplarChoice, WithExemplars
from lm_eval_reasoning.tasks.harness import ReasoningTask
from lm_eval_reasoning.tasks.voting import VotingOptions, VotingTask

if TYPE_CHECKING:
    from lm_eval_reasoning.engines.base import Engine


class ExemplarOptions(VotingOptions, ExemplarChoice):
    pass


class OcwOptions(ExemplarOptions):
    relative_tolerance: float = Field(0.01, ge=0, lt=1)


def math_docs(task: ReasoningTask[Any]) -> list[Doc]:
    """The MATH problems that a task's `dataset_name` names: a subject, or `math500`."""
    subject = task.config.dataset_name
    is_whole = subject == "math500"
    path = task.rows_file(llemma.MATH_500 if is_whole else llemma.MATH, "llemma_math.jsonl")
    docs = llemma.read_docs(path, MathRow)
    return docs if is_whole else llemma.of_subject(docs, subject, llemma.MATH_SUBJECTS, path)


def gsm8k_docs(task: ReasoningTask[Any]) -> list[Doc]:
    return llemma.read_docs(task.rows_file(llemma.GSM8K, "llemma_gsm8k.jsonl"), Gsm8kRow)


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
        return voting_rule(question=doc["problem"])

    def cluster(self, doc: Doc) -> str | None:
        return shared_question(doc)


class Gsm8k(VotingTask[VotingOptions]):
    def load_docs(self) -> list[Doc]:
        return gsm8k_docs(self)

    def exemplars(self) -> list[Doc]:
        return llemma_exemplars.gsm8k_exemplars()

    def check_back_end(self, engine: Engine, uses_chat_template: bool) -> None:
        # A chat model ends its own turn, and would be cut off after its first paragraph.
        if uses_chat_template and self.config.generation_kwargs["until"] == ["\n\n"]:
            self.config.generation_kwargs["until"] = ["\nQ:"]
        super().check_back_end(engine, uses_chat_template)

    def extract(self, completion: str) -> str | None:
        return gsm8k_answer(completion)

    def rule(self, doc: Doc) -> Rule:
        return voting_rule()


class MultipleChoice(VotingTask[ExemplarOptions], WithExemplars[ExemplarOptions]):
    """`dataset_name` is a subject of MMLU, or `sat`."""

    options_model = ExemplarOptions
    llemma_temperature = 0.3

    def load_docs(self) -> list[Doc]:
        subject = self.config.dataset_name
        if subject == "sat":
            docs = llemma.read_docs(self.rows_file(llemma.SAT, "llemma_sat.jsonl"), ChoiceRow)
        else:
            path = self.rows_file(llemma.MMLU_STEM, "llemma_mmlu_stem.jsonl")
            docs = llemma.read_docs(path, ChoiceRow)
            docs = llemma.of_subject(docs, subject, llemma.MMLU_SUBJECTS, path)
        if self.shows_published:
            prompt = self.exemplar_file(llemma_exemplars.CHOICE_PROMPT)
        else:
            prompt = SAMPLES / "llemma_choice_exemplars.txt"
        self.keep_exemplars(llemma_exemplars.choice_exemplars(prompt))
        return docs

    def extract(self, completion: str) -> str | None:
        return choice_answer(completion, LETTERS)

    def cluster(self, doc: Doc) -> str | None:
        return shared_question(doc)


class Ocw(VotingTask[OcwOptions], WithExemplars[OcwOptions]):
    options_model = OcwOptions
    scoring_options = frozenset({"relative_tolerance"})

    def load_docs(self) -> list[Doc]:
        docs = llemma.read_docs(self.rows_file(llemma.OCW, "llemma_ocw.jsonl"), OcwRow)
        if self.shows_published:
            test = llemma.read_docs(self.exemplar_file(llemma.OCW), OcwRow)
            by_key = {llemma.problem_key(doc): doc for doc in test}
            shown = [by_key[key] for key in llemma.OCW_EXEMPLARS]
        else:
            shown = llemma.read_docs(SAMPLES / "llemma_ocw_exemplars.jsonl", OcwRow)
        self.keep_exemplars(list(map(llemma_exemplars.ocw_exemplar, shown)))
        return self.without_exemplars(docs, shown, llemma.problem_key)

    def extract(self, completion: str) -> str | None:
        return math_answer(completion)

    def rule(self, doc: Doc) -> Rule:
        tolerance = self.options.relative_tolerance if doc["answer_type"] == "numeric" else 0
        return voting_rule(relative_tolerance=tolerance)
