"""The multi-hop prompts of Demonstrate-Search-Predict, and reading their completions.

The wording is that of Khattab et al. (2022), as used by BehnamGhader, Miret and Reddy (2023).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from lm_eval_reasoning.contracts.evidence import Evidence, Passage

_THINK = "Rationale: Let's think step by step."
# A causal model would go on to make up the next example.
# T5 writes a line break as a space.
STOPS = ("\n---", " ---", "\nContext:", "\nQuestion:")


class Field(NamedTuple):
    prefix: str
    description: str


class Completion(NamedTuple):
    rationale: str
    # The search query or the answer. Empty if the model did not get that far.
    result: str


@dataclass(frozen=True)
class Stage:
    instruction: str
    rationale: Field
    result: Field
    reads_context: bool = True
    shows_solved: bool = False

    def prompt(
        self, evidence: Evidence, context: Sequence[Passage], rationale: str | None = None
    ) -> str:
        """It asks for the rationale or, given one, for the result."""
        layout = [
            "Question: ${the question to be answered}",
            *(" ".join(field) for field in (self.rationale, self.result)),
        ]
        filled = [f"Question: {evidence.query}", self.rationale.prefix]
        if rationale is not None:
            filled[-1:] = [f"{self.rationale.prefix} {rationale}".rstrip(), self.result.prefix]
        if self.reads_context:
            layout.insert(0, "Context:\n${sources that may contain relevant content}")
            filled.insert(0, f"Context:\n{_quoted(context)}")
        gap = "\n\n" if self.reads_context else "\n"
        # The paper shows the third of its examples, and then the second.
        solved = evidence.solved[2:0:-1] if self.shows_solved else ()
        parts = [
            self.instruction,
            "\n\n".join(f"Question: {question}\nAnswer: {answer}" for question, answer in solved),
            f"Follow the following format.\n\n{gap.join(layout)}",
            gap.join(filled),
        ]
        return "\n\n---\n\n".join(filter(None, parts))

    def parse(self, text: str) -> Completion:
        rationale, _, rest = text.partition(f"\n{self.result.prefix}")
        # A chat model starts a new message, and so may repeat the prefix.
        rationale = rationale.strip().removeprefix(self.rationale.prefix).strip()
        return Completion(rationale, self.parse_result(rest))

    def parse_result(self, text: str) -> str:
        return text.strip().removeprefix(self.result.prefix).strip().partition("\n")[0].strip()


def _quoted(context: Sequence[Passage]) -> str:
    if len(context) == 1:
        return f"«{context[0].text}»"
    lines = (f"[{number}] «{passage.text}»" for number, passage in enumerate(context, 1))
    return "\n".join(lines) or "N/A"


_FIRST_HOP = Stage(
    "Write a search query that will help answer a complex question.",
    Field(
        f"{_THINK} To answer this question, we first need to find out", "${the missing information}"
    ),
    Field("Search Query:", "${a simple question for seeking the missing information}"),
    reads_context=False,
)
HOPS = (
    _FIRST_HOP,
    replace(
        _FIRST_HOP,
        rationale=Field(
            f"{_THINK} Based on the context, we have learned the following.",
            "${information from the context that provides useful clues}",
        ),
        reads_context=True,
    ),
)
_SHORT_ANSWER = Stage(
    "Answer questions with short factoid answers.",
    Field(
        _THINK,
        "${a step-by-step deduction that identifies the correct response, "
        "which will be provided below}",
    ),
    Field("Answer:", "${a short factoid answer, often between 1 and 5 words}"),
    shows_solved=True,
)
_YES_OR_NO = replace(
    _SHORT_ANSWER,
    instruction="Answer questions with yes or no.",
    result=Field("Answer:", "${a yes or no answer.}"),
)


def answer_stage(evidence: Evidence) -> Stage:
    return _YES_OR_NO if evidence.options else _SHORT_ANSWER
