"""Check proof sketches with Isabelle. docs/isabelle.md has the details."""

from lm_eval_reasoning.scorers.isabelle.attempts import Attempt, require_valid
from lm_eval_reasoning.scorers.isabelle.checker import Checker, check_proofs
from lm_eval_reasoning.scorers.isabelle.proof_filter import refusal
from lm_eval_reasoning.scorers.isabelle.server import find_isabelle
from lm_eval_reasoning.scorers.isabelle.verdicts import PassCount, Verdict, pass_at, solved

__all__ = [
    "Attempt",
    "Checker",
    "PassCount",
    "Verdict",
    "check_proofs",
    "find_isabelle",
    "pass_at",
    "refusal",
    "require_valid",
    "solved",
]
