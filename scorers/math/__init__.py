"""Decide whether two mathematical answers are the same. See docs/math-checker.md."""

from functools import partial

from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.scorers.math.comparison import readings_match
from lm_eval_reasoning.scorers.math.fingerprints import fingerprints
from lm_eval_reasoning.scorers.math.reading import read
from lm_eval_reasoning.scorers.voting import Rule

__all__ = ["equivalent", "parses", "voting_rule"]


def equivalent(gold: str, prediction: str, *, relative_tolerance: float = 0.0) -> bool:
    """Whether `prediction` states the answer `gold`. Each is LaTeX, plain text or a printed value.

    With a `relative_tolerance`, a number may be off by that share of the gold's magnitude.
    """
    _check_tolerance(relative_tolerance)
    if gold == prediction:
        return bool(gold.strip())
    return readings_match(read(gold), read(prediction), relative_tolerance)


def parses(answer: str) -> bool:
    """Whether `answer` reads as mathematics or as plain words. Any other equals only itself."""
    return read(answer).understood


def voting_rule(*, relative_tolerance: float = 0.0) -> Rule:
    """The rule under which equivalent answers vote together in a `voting.Vote`."""
    _check_tolerance(relative_tolerance)
    return Rule(
        partial(equivalent, relative_tolerance=relative_tolerance),
        keys=partial(fingerprints, tolerance=relative_tolerance),
    )


def _check_tolerance(tolerance: float) -> None:
    if not 0 <= tolerance < 1:
        raise UserError(
            f"The relative tolerance is {tolerance}. Give a share from 0 to below 1: 0.01 for 1%."
        )
