"""ProofNet (Azerbayev et al., 2023): statements in English and in Lean 3."""

import re
from pathlib import Path

from pydantic import field_validator

from lm_eval_reasoning.contracts.record import Doc
from lm_eval_reasoning.data.rows import Row, Text, read_rows, read_text
from lm_eval_reasoning.data.sources import Repository

_REPOSITORY = Repository("zhangir-azerbayev/ProofNet", "509ad79710ed4f46ff5c282ed5640c1aa9ac3f30")
SPLITS = {
    "test": _REPOSITORY.file(
        "benchmark/test.jsonl", "4eae0ba4a6503d6828afb63b4936f9913cce299ef81a17c372e1b75b56187177"
    ),
    "validation": _REPOSITORY.file(
        "benchmark/valid.jsonl", "3bfbebfc1f279d16747a8ac89196910bde1a2781edcaa4ea3b1bdc64eb9fe50b"
    ),
}
INFORMALIZE_PROMPT = _REPOSITORY.file(
    "eval/prompts/6shot_informalize.txt",
    "aeb9e20fa54ad6c88a0fbe781da9aad9f4eee5b36f8c0076c5c3197ab8419807",
)
_EXEMPLAR = re.compile(r'^Lean mathlib version:\n(.*?)\nTranslate [^\n:]*: "(.*?)"$', re.M | re.S)


class StatementRow(Row):
    id: str = ""
    nl_statement: Text
    formal_statement: Text

    @field_validator("formal_statement")
    @classmethod
    def _is_a_theorem(cls, statement: str) -> str:
        if statement.split()[0] != "theorem":
            raise ValueError("it must start with the word `theorem`, as the model's answer will")
        return statement.strip()


def read_docs(path: Path) -> list[Doc]:
    return [row.model_dump() for row in read_rows(path, StatementRow)]


def informalize_exemplars(path: Path) -> list[Doc]:
    return [
        {"formal_statement": lean, "nl_statement": english}
        for lean, english in _EXEMPLAR.findall(read_text(path))
    ]
