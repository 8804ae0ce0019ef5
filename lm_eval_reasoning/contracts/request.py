"""The harness request that our tasks issue."""

from dataclasses import dataclass, field
from typing import Any

from lm_eval.api.instance import Instance

from lm_eval_reasoning.contracts.evidence import Evidence, Passage, Prompt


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
