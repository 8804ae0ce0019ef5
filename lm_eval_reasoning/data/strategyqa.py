"""StrategyQA as prepared by BehnamGhader, Miret and Reddy (2023)."""

import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from lm_eval_reasoning.data.rows import Text, Texts, read_rows
from lm_eval_reasoning.data.statements import REPOSITORY, QuestionRow

QA_SOURCE = REPOSITORY.file(
    "data/qa/strategyqa_test.json",
    "8a7af63cf434869c500f3fbe3aac9c3bf2b39e08e4c495192a2fcd659ad757d8",
)
LM_SOURCE = REPOSITORY.file(
    "data/lm/strategyqa_test.json",
    "1efef702493fbb6ce9e10f952a7cac8764014684971eca2962d1816f654d1820",
)
EXEMPLAR_SOURCE = REPOSITORY.file(
    "data/raw/strategyqa/strategyqa_declarative_train.json",
    "212e3b8a19918a7077f849600bdee5a0604f9005ba9f076c7bb6366bffb1b9ae",
)
_EXEMPLAR_ROWS = (1243, 294, 1526, 1705, 2029)
_HAS_ENDING = re.compile(r"\byes\s+or\s+no[?.)]*$", re.IGNORECASE)
_IS_YES = {"yes": True, "true": True, "no": False, "false": False}


def _with_ending(question: str) -> str:
    question = question.strip()
    return question if _HAS_ENDING.search(question) else f"{question} yes or no?"


def _truth_first(answers: list[str]) -> list[str]:
    is_yes = _IS_YES.get(answers[0].strip().lower()) if answers else None
    if is_yes is None:
        raise ValueError("it must be yes, no, true or false")
    return ["yes", "no"] if is_yes else ["no", "yes"]


def _as_text(answer: Any) -> Any:
    return str(answer) if isinstance(answer, bool) else answer


class YesNoRow(QuestionRow):
    """Takes StrategyQA's own rows too, whose answer is a boolean."""

    question: Annotated[Text, AfterValidator(_with_ending)]
    answer: Annotated[Texts, BeforeValidator(_as_text), AfterValidator(_truth_first)]


def read_exemplars(path: Path) -> list[QuestionRow]:
    """The paper's five, none of which is a test row."""
    rows = read_rows(path, YesNoRow)
    return [rows[index] for index in _EXEMPLAR_ROWS]
