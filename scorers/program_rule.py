"""When a program's value is the gold answer, or the same as another program's."""

import re
from collections.abc import Hashable

from lm_eval_reasoning.scorers.math import voting_rule
from lm_eval_reasoning.scorers.voting import Rule

_ROUNDED = re.compile(r"\.\d*[1-9]|\de[-+]\d")
# What floating point leaves of a zero, such as sin(pi).
_ALMOST_ZERO = re.compile(r"-?\d(\.\d+)?e-(1\d|2[0-5])")


def program_rule(relative_tolerance: float, question: str = "") -> Rule:
    """The math checker's rule. The tolerance forgives only floats: 100001 is not 100000."""
    exact = voting_rule(question=question)
    tolerant = voting_rule(relative_tolerance=relative_tolerance, question=question)

    def equivalent(reference: str, answer: str) -> bool:
        rule = tolerant if _ROUNDED.search(f"{reference} {answer}") else exact
        return any(rule.equivalent(reference, reading) for reading in _readings(answer))

    def keys(answer: str) -> set[Hashable]:
        return {key for reading in _readings(answer) for key in tolerant.keys(reading)}

    return Rule(equivalent, keys, tolerant.position)


def _readings(answer: str) -> list[str]:
    """Programs use lists and tuples alike, for a problem's roots as for a point."""
    if _ALMOST_ZERO.fullmatch(answer):
        return [answer, "0"]
    if ", " not in answer:
        return [answer]
    if answer.startswith("(") and answer.endswith(")"):
        return [answer, answer[1:-1]]
    return [answer, f"({answer})"]
