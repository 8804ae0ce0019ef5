"""What a task gives the trainer."""

from typing import NamedTuple

from lm_eval_reasoning.contracts.evidence import Evidence


class Example(NamedTuple):
    # The prompt of an evaluation, with an empty slot for the passages.
    template: str
    evidence: Evidence | None
    target: str
