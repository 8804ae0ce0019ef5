"""GSM8K and MATH, answered by a Python program: `python_gsm8k` and `sympy_math`."""

from collections.abc import Sequence
from typing import ClassVar

from pydantic import Field

from lm_eval_reasoning.contracts.record import Doc
from lm_eval_reasoning.data import programs
from lm_eval_reasoning.data.sources import SAMPLES
from lm_eval_reasoning.scorers.program_rule import program_rule
from lm_eval_reasoning.scorers.programs import (
    ProgramAnswer,
    failure_rates,
    solution_answers,
    variable_answers,
)
from lm_eval_reasoning.scorers.voting import Rule
from lm_eval_reasoning.tasks.exemplars import ExemplarChoice, WithExemplars
from lm_eval_reasoning.tasks.llemma import gsm8k_docs, math_docs, shared_question
from lm_eval_reasoning.tasks.options import Options
from lm_eval_reasoning.tasks.sandboxed import (
    FAILURE_DIRECTIONS,
    Sandboxed,
    SandboxOptions,
    run_notes,
)
from lm_eval_reasoning.tasks.voting import Ballot, VotingOptions, VotingTask


class ProgramOptions(VotingOptions, SandboxOptions):
    float_tolerance: float = Field(1e-5, ge=0, lt=1)


class PalOptions(ProgramOptions, ExemplarChoice):
    pass


class ProgramTask[ProgramOptionsT: ProgramOptions](
    Sandboxed[ProgramOptionsT], VotingTask[ProgramOptionsT]
):
    """The values of K programs vote. A program that fails has no vote."""

    options_model: ClassVar[type[Options]] = ProgramOptions
    directions: ClassVar[dict[str, bool | None]] = VotingTask.directions | FAILURE_DIRECTIONS
    scoring_options = frozenset({"program_timeout", "float_tolerance"})

    def run(self, completions: Sequence[str]) -> list[ProgramAnswer]:
        raise NotImplementedError

    def ballots(self, completions: Sequence[str]) -> list[Ballot]:
        return [Ballot(run.answer, run_notes(run)) for run in self.run(completions)]

    def rule(self, doc: Doc) -> Rule:
        return program_rule(self.options.float_tolerance, doc.get("problem", ""))

    def extra_metrics(self, ballots: Sequence[Ballot]) -> dict[str, float]:
        return failure_rates([ballot.notes["failure"] for ballot in ballots])


class PythonGsm8k(ProgramTask[PalOptions], WithExemplars[PalOptions]):
    options_model = PalOptions
    preload = "plain"

    def load_docs(self) -> list[Doc]:
        docs = gsm8k_docs(self)
        if self.shows_published:
            functions = programs.pal_exemplars(self.exemplar_file(programs.PAL_PROMPT))
            self.keep_exemplars([functions[place] for place in programs.PAL_ORDER])
        else:
            self.keep_exemplars(programs.pal_exemplars(SAMPLES / "python_gsm8k_exemplars.txt"))
        return docs

    def run(self, completions: Sequence[str]) -> list[ProgramAnswer]:
        return solution_answers(completions, self.options.program_timeout, self.parents)


class SympyMath(ProgramTask[ProgramOptions]):
    def load_docs(self) -> list[Doc]:
        return math_docs(self)

    def exemplars(self) -> list[Doc]:
        return programs.SYMPY_EXEMPLARS

    def run(self, completions: Sequence[str]) -> list[ProgramAnswer]:
        return variable_answers(completions, self.options.program_timeout, self.parents)

    def cluster(self, doc: Doc) -> str | None:
        return shared_question(doc)
