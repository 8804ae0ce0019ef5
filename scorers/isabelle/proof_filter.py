"""Let through only text that tries to prove the dataset's statement. Isabelle accepts far more."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace

from lm_eval_reasoning.scorers.isabelle import keywords
from lm_eval_reasoning.scorers.isabelle.tokens import (
    SCRIPT,
    SYMBOL,
    RefusedError,
    Token,
    spell,
    tokenize,
)
from lm_eval_reasoning.scorers.thinking import after_thinking

# A formal comment or control symbol inside a term can hold an antiquotation, and so ML.
ANTIQUOTATION = re.compile(rf"@\{{|\\<comment>|[⌦✐]|(?!{SCRIPT})\\<\^")
# Isabelle abandons a string at a bad escape, and reads the rest of it as commands.
MALFORMED = re.compile(rf"(?!{SYMBOL}|{SCRIPT})\\|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\ud800-\udfff]")
FENCED = re.compile(r"```(?:isabelle|isar|thy)?[ \t]*\r?\n(.*?)(?:```|\Z)", re.I | re.DOTALL)


@dataclass(frozen=True)
class Sketch:
    """A proof that passed the filter: the text before, between and after its holes."""

    parts: tuple[str, ...]

    @property
    def holes(self) -> int:
        return len(self.parts) - 1

    def filled(self, steps: list[str]) -> str:
        """The proof with `steps` in its first holes, and `sorry` in the others."""
        fillings = [*steps, *["sorry"] * (self.holes - len(steps)), ""]
        lines = (line for pair in zip(self.parts, fillings, strict=True) for line in pair)
        return "\n".join(filter(None, lines))


def refusal(statement: str, proof: str) -> str | None:
    """Why `proof` cannot count as a finished proof of `statement`, or None if it can."""
    try:
        return "a hole is left in the proof" if read_sketch(statement, proof).holes else None
    except RefusedError as error:
        return str(error)


def read_sketch(statement: str, completion: str, commands: Collection[str] = ()) -> Sketch:
    """Raise `RefusedError`, or return the sketch. `commands` are all that Isabelle has loaded."""
    stated = [token.text for token in tokenize(statement)]
    tokens = _without_documents(tokenize(_unfenced(after_thinking(completion))))
    if [token.text for token in tokens[: len(stated)]] == stated:
        del tokens[: len(stated)]
    if tokens and tokens[-1].text == "end":
        tokens.pop()
    if not tokens:
        raise RefusedError("there is no proof")
    for token in tokens:
        _check(token, commands)
    # A few statements end inside their proof, after `unfolding assms`.
    proof_has_begun = not keywords.PROOF_COMMANDS.isdisjoint(stated)
    if not proof_has_begun and tokens[0].text not in keywords.PROOF_COMMANDS | keywords.HOLES:
        raise RefusedError(f"`{tokens[0].text[:40]}` changes the statement, or is no proof")
    return _split_at_holes(tokens)


def require_inert(dataset_text: str) -> None:
    """A statement or header may define things, but run no ML: a sample log can come from anyone."""
    for token in tokenize(dataset_text):
        if keywords.FORBIDDEN_COMMANDS.get(token.text, keywords.RUNS_ML) == keywords.RUNS_ML:
            _check(token, ())


def _unfenced(completion: str) -> str:
    """A chat model fences its proof. A base model may close a fence that it never opened."""
    fenced = FENCED.search(completion)
    if fenced and fenced[1].strip():
        return fenced[1]
    return completion.partition("```")[0]


def _without_documents(tokens: list[Token]) -> list[Token]:
    kept: list[Token] = []
    dropped = False
    for token in tokens:
        if token.is_quoted and kept and kept[-1].text in keywords.DOCUMENT_COMMANDS:
            if ANTIQUOTATION.search(token.text):
                raise RefusedError("an antiquotation can run ML")
            kept.pop()
            dropped = True
        else:
            kept.append(replace(token, gap="\n") if dropped else token)  # or "(" could meet "*"
            dropped = False
    return kept


def _check(token: Token, commands: Collection[str]) -> None:
    text = token.text
    if ANTIQUOTATION.search(text):
        raise RefusedError("an antiquotation can run ML")
    if MALFORMED.search(text):
        raise RefusedError(f"not Isar: {text[:40]!a}")
    if text in keywords.FORBIDDEN_COMMANDS:
        raise RefusedError(f"`{text}` {keywords.FORBIDDEN_COMMANDS[text]}")
    name = text.removeprefix(r"\<open>").removesuffix(r"\<close>").strip('"`').rpartition(".")[2]
    for reason, names in keywords.FORBIDDEN_NAMES.items():
        if names.fullmatch(name):
            raise RefusedError(f"`{name}` {reason}")
    if text in commands and text not in keywords.PROOF_COMMANDS | keywords.HOLES:
        raise RefusedError(f"`{text}` is not a proof step")


def _split_at_holes(tokens: list[Token]) -> Sketch:
    """A hole takes a following `+` or `[options]` with it."""
    parts: list[list[Token]] = [[]]
    in_options = False
    for token in tokens:
        follows_hole = len(parts) > 1 and not parts[-1]
        if in_options or (follows_hole and token.text in ("[", "+")):
            in_options = token.text == "[" or (in_options and token.text != "]")
        elif token.text in keywords.HOLES:
            parts.append([])
        else:
            parts[-1].append(token)
    if in_options:
        raise RefusedError("a hole's options are never closed")
    return Sketch(tuple(map(spell, parts)))
