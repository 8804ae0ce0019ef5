"""NLI4CT (SemEval-2024 Task 2): its metrics, and reading a label from a model's text."""

from lm_eval_reasoning.scorers.nli4ct.labels import CONTRADICTION, ENTAILMENT, LABELS, majority
from lm_eval_reasoning.scorers.nli4ct.metrics import official_scores
from lm_eval_reasoning.scorers.nli4ct.verdicts import read_verdict

__all__ = ["CONTRADICTION", "ENTAILMENT", "LABELS", "majority", "official_scores", "read_verdict"]
