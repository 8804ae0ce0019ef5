"""The two labels, and the vote between them."""

from collections.abc import Sequence

CONTRADICTION = "Contradiction"
ENTAILMENT = "Entailment"
LABELS = (CONTRADICTION, ENTAILMENT)


def majority(verdicts: Sequence[str | None]) -> str:
    """Entailment needs more than half of all replies, the undecided ones included."""
    return ENTAILMENT if 2 * list(verdicts).count(ENTAILMENT) > len(verdicts) else CONTRADICTION
