"""Verdicts on proofs, and pass rates in which an unchecked proof is never a wrong one."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Verdict:
    status: Literal["proved", "failed", "refused", "unchecked"]
    reason: str = ""
    proof: str | None = None
    """The text that Isabelle accepted, with every hole filled."""


@dataclass(frozen=True)
class PassCount:
    problems: int
    proved: int
    unchecked: int

    @property
    def rate(self) -> float | None:
        """None while any problem is undecided. Leaving those out would keep mostly failures."""
        return None if self.unchecked or not self.problems else self.proved / self.problems


def solved(samples: Sequence[Verdict]) -> bool | None:
    """Whether any sample proves the problem, or None if an unchecked one might."""
    statuses = {sample.status for sample in samples}
    if "proved" in statuses:
        return True
    return None if "unchecked" in statuses else False


def pass_at(k: int, problems: Iterable[Sequence[Verdict]]) -> PassCount:
    """Count the problems that one of their first `k` samples proves."""
    outcomes = [solved(samples[:k]) for samples in problems]
    return PassCount(len(outcomes), outcomes.count(True), outcomes.count(None))
