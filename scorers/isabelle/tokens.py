"""Isar's outer syntax, read strictly.

Isabelle is only ever sent `spell`'s output: our tokens, set apart and without comments. Text that
its lexer would split differently from ours therefore cannot hide a command.
"""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass

MAX_LENGTH = 200_000

GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa mu nu xi pi rho sigma tau upsilon "
    "phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
)
LETTER = rf"(?:[A-Za-zα-κμ-ξπρσ-ωΓΔΘΛΞΠΣΥΦΨΩ]|\\<(?:[A-Za-z]|{GREEK.replace(' ', '|')})>)"
NAME = rf"{LETTER}(?:(?:\\<\^sub>|⇩)?(?:{LETTER}|[0-9_']))*"
SYMBOL = r"\\<[A-Za-z]+>"
SCRIPT = r"\\<\^[be]?su[bp]>"
TOKEN = re.compile(
    rf"""(?P<space>[ \t\r\n]+)
    |(?P<comment>\(\*)
    |(?P<cartouche>\\<open>)
    |(?P<quoted>"[^"]*"|`[^`]*`)
    |(?P<word>{NAME}(?:\.{NAME})*)
    |(?P<sign>\?'?{NAME}(?:\.[0-9]+)?|'{NAME}|-?[0-9]+\.[0-9]+|[0-9]+
        |[-!\#$%&*+/<=>?@^_|~]+|::|\.\.|[()\[\]{{}},:;.…]|{SYMBOL})""",
    re.VERBOSE,
)
NESTING = {"comment": re.compile(r"(\(\*)|\*\)"), "cartouche": re.compile(r"(\\<open>)|\\<close>")}
HUGGING = frozenset("()[],:")


class RefusedError(Exception):
    """A text that must not reach Isabelle. The message says why."""


@dataclass(frozen=True)
class Token:
    text: str
    is_quoted: bool
    gap: str
    """What came before it: nothing, a space or a new line."""


def tokenize(text: str) -> list[Token]:
    """The tokens of `text`, without its comments."""
    if len(text) > MAX_LENGTH:
        raise RefusedError(f"longer than {MAX_LENGTH} characters")
    text = text.replace("‹", r"\<open>").replace("›", r"\<close>").replace("―", r"\<comment>")
    tokens = []
    position, gap = 0, " "
    while position < len(text):
        match = TOKEN.match(text, position)
        kind, end = (match.lastgroup, match.end()) if match else ("sign", position + 1)
        if not match and not _is_operator(text[position]):
            raise RefusedError(f"not Isar, or never closed: {text[position : position + 20]!a}")
        if kind in NESTING:
            end = _closing(text, position, kind)
        source, position = text[position:end], end
        if kind in ("space", "comment"):
            gap = "\n" if "\n" in gap + source else " "
            continue
        tokens.append(Token(source, kind in ("quoted", "cartouche"), gap))
        gap = ""
    return tokens


def _is_operator(character: str) -> bool:
    return unicodedata.category(character) == "Sm" and character != "∗"  # that one is \<^emph>


def _closing(text: str, start: int, kind: str) -> int:
    depth = 0
    for delimiter in NESTING[kind].finditer(text, start):
        depth += 1 if delimiter[1] else -1
        if depth == 0:
            return delimiter.end()
    raise RefusedError(f"a {kind} is never closed")


def spell(tokens: Iterable[Token]) -> str:
    pieces = []
    previous = ""
    for token in tokens:
        may_touch = previous in HUGGING or token.text in HUGGING
        pieces += [token.gap or ("" if may_touch else " "), token.text]
        previous = token.text
    return "".join(pieces).strip()
