"""A model's attempt at a problem, and what the problem's own text must be like."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import takewhile

from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.scorers.isabelle.proof_filter import require_inert
from lm_eval_reasoning.scorers.isabelle.tokens import RefusedError, tokenize

NAME = re.compile(r"(?:theorem|lemma)\s+([A-Za-z][\w']*)\s*:")
_PROOF_ENDINGS = frozenset(["sorry", "oops", "sledgehammer", "by", "qed", "done"])


@dataclass(frozen=True)
class Attempt:
    """A model's `completion`, with the `formal_statement` and `header` of its miniF2F row."""

    statement: str
    completion: str
    header: str = ""


def require_valid(attempt: Attempt) -> None:
    """A fault in the data must not count against the model."""
    valid_header(attempt.header)
    valid_statement(attempt.statement)


def valid_header(header: str) -> str:
    with _as_users_mistake("header", header):
        require_inert(header)
    return header


def valid_statement(statement: str) -> str:
    with _as_users_mistake("statement", statement):
        require_inert(statement)
        if not NAME.search(statement):
            raise RefusedError("it must start with `theorem NAME:`")
        words = [token.text for token in tokenize(statement)]
        claim = takewhile(lambda word: word not in ("theorem", "lemma"), reversed(words))
        if ending := next((word for word in claim if word in _PROOF_ENDINGS), None):
            raise RefusedError(f"it must end before its proof, and it has `{ending}`")
    return statement


@contextmanager
def _as_users_mistake(part: str, text: str) -> Iterator[None]:
    try:
        yield
    except RefusedError as error:
        raise UserError(f"Correct the {part} {text[:60]!r}: {error}") from error
