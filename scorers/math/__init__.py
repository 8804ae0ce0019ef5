"""Decide whether two mathematical answers are the same. See docs/math-checker.md."""

from collections.abc import Hashable
from functools import partial

from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.scorers.math.comparison import readings_match
from lm_eval_reasoning.scorers.math.fingerprints import fingerprints, position
from lm_eval_reasoning.scorers.math.question import formulas, wordings
from lm_eval_reasoning.scorers.math.reading import read
from lm_eval_reasoning.scorers.math.unfinished import leaves_arithmetic, restates
from lm_eval_reasoning.scorers.voting import Rule

__all__ = ["equivalent", "parses", "voting_rule"]


def equivalent(
    gold: str, prediction: str, *, relative_tolerance: float = 0.0, question: str = ""
) -> bool:
    """Whether `prediction` states the answer `gold`. Each is LaTeX, plain text or a printed value.

    With a `relative_tolerance`, a number may be off by that share of the gold's magnitude.
    With the `question`, a copy of its own formula is no answer to it.
    """
    _check_tolerance(relative_tolerance)
    if gold == prediction:
        return bool(gold.strip())
    wanted = read(gold)
    return any(
        readings_match(wanted, given, relative_tolerance)
        and not leaves_arithmetic(wanted.likeliest, given.likeliest)
        and not restates(wanted.likeliest, given.likeliest, formulas(question))
        for given in map(read, wordings(prediction, question))
    )


def parses(answer: str) -> bool:
    """Whether `answer` reads as mathematics or as plain words. Any other equals only itself."""
    return read(answer).understood


def voting_rule(*, relative_tolerance: float = 0.0, question: str = "") -> Rule:
    """The rule under which equivalent answers vote together in a `voting.Vote`."""
    _check_tolerance(relative_tolerance)

    def keys(answer: str) -> set[Hashable]:
        texts = wordings(answer, question)
        return {key for text in texts for key in fingerprints(text, relative_tolerance)}

    same = partial(equivalent, relative_tolerance=relative_tolerance, question=question)
    return Rule(same, keys, position)


def _check_tolerance(tolerance: float) -> None:
    if not 0 <= tolerance < 1:
        raise UserError(
            f"The relative tolerance is {tolerance}. Give a share from 0 to below 1: 0.01 for 1%."
        )
