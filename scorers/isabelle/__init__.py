"""Check proof sketches with Isabelle. docs/isabelle.md has the details."""

from lm_eval_reasoning.scorers.isabelle.checker import Attempt, check_proofs, require_valid
from lm_eval_reasoning.scorers.isabelle.proof_filter import refusal
from lm_eval_reasoning.scorers.isabelle.server import find_isabelle
from lm_eval_reasoning.scorers.isabelle.verdicts import PassCount, Verdict, pass_at, solved

__all__ = [
    "Attempt",
    "PassCount",
    "Verdict",
    "check_proofs",
    "find_isabelle",
    "pass_at",
    "refusal",
    "require_valid",
    "solved",
]
