"""Run model-written Python confined by Landlock and seccomp. docs/sandbox.md has the details."""

from lm_eval_reasoning.scorers.sandbox.batch import require_sandbox, run_programs
from lm_eval_reasoning.scorers.sandbox.launch import WarmParents
from lm_eval_reasoning.scorers.sandbox.result import ProgramResult, Status

__all__ = ["ProgramResult", "Status", "WarmParents", "require_sandbox", "run_programs"]
