"""The harness request that our tasks issue."""

from dataclasses import dataclass, field
from typing import Any

from lm_eval.api.instance import Instance

from lm_eval_reasoning.contracts.evidence import Evidence, Passage, Prompt

CHAT = "--apply_chat_template"
# How many guesses for a blank a model logs as `guesses`, best first, if it can make several.
GUESSES = 5


@dataclass
class Request(Instance):  # type: ignore[misc]
    """`arguments[0]` holds every candidate in file order, which is what a stock model reads."""

    evidence: Evidence | None = None
    # The prompt with an empty slot for the passages.
    template: Prompt = ""
    # A retrieval model sets this on its copy of the request, best first.
    retrieved: list[Passage] | None = None
    # The index of the first sample, for a task that draws its samples in rounds.
    first_sample: int = 0
    # What the model did, as JSON values. It is saved in the sample log, and copies share it.
    trace: dict[str, Any] = field(default_factory=dict)
    # Which of the evidence's options is scored. The model then logs `tokens`, the number of tokens
    # in its sum (None if unknown), or `own_rule` if its scores are to be compared as they are.
    option: str | None = None
    # The flags that added to the prompt. A system that would ignore one refuses the request.
    framing: frozenset[str] = frozenset()
