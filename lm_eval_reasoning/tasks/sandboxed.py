"""The base of tasks that run the model's programs."""

from collections.abc import Sequence
from typing import Any, ClassVar
from weakref import WeakValueDictionary

from pydantic import Field

from lm_eval_reasoning.contracts.record import Record
from lm_eval_reasoning.scorers.programs import FAILURE_METRICS, ProgramAnswer
from lm_eval_reasoning.scorers.sandbox import WarmParents, require_sandbox
from lm_eval_reasoning.tasks.harness import ReasoningTask
from lm_eval_reasoning.tasks.options import Options

FAILURE_DIRECTIONS: dict[str, bool | None] = dict.fromkeys(FAILURE_METRICS.values(), False)

# The tasks of a run share their parents, which end when the last task lets go of them.
_in_use: WeakValueDictionary[str, WarmParents] = WeakValueDictionary()


class SandboxOptions(Options):
    program_timeout: float = Field(5.0, gt=0, le=3600)


class Sandboxed[SandboxOptionsT: SandboxOptions](ReasoningTask[SandboxOptionsT]):
    scores_in_parallel = False
    # The parent that most of the task's programs need. It loads while the model does.
    preload: ClassVar[str] = "sympy"
    parents: WarmParents | None = None

    def __init__(self, config: dict[str, Any]) -> None:
        # Set here, so that a YAML file cannot leave it out.
        super().__init__(config | {"unsafe_code": True})

    def check_ready(self) -> None:
        parents = _in_use.setdefault("parents", WarmParents())
        require_sandbox(parents)
        parents.start(self.preload)
        self.parents = parents

    def table_row(self, records: Sequence[Record]) -> dict[str, Any]:
        self.parents = None
        return super().table_row(records)


def run_notes(run: ProgramAnswer) -> dict[str, str | None]:
    """What the sample log says of one program."""
    return {"program": run.program, "failure": run.failure, "detail": run.detail}
