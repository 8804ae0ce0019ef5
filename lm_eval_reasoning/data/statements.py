"""The two row formats of BehnamGhader, Miret and Reddy (2023): questions, and masked sentences."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from lm_eval_reasoning.data.rows import ProseRow, Text, Texts
from lm_eval_reasoning.data.sources import Repository

REPOSITORY = Repository(
    "McGill-NLP/retriever-lm-reasoning", "720bfe8a4393081f1b7737bb067bb1497da5eab3"
)
MASK = "[MASK]"
_ANY_MASK = re.compile(r"\[mask\]|<extra_id_0>", re.IGNORECASE)


class QuestionRow(ProseRow):
    question: Annotated[Text, AfterValidator(str.strip)]
    # The first is the truth. Any others are wrong options, not aliases.
    answer: Annotated[Texts, Field(min_length=1)]
    facts: Texts
    gold_facts: Texts = Field(default_factory=list)
    hypothesis: str = ""


def _with_one_mask(query: str) -> str:
    query, count = _ANY_MASK.subn(MASK, query.strip())
    if count != 1:
        raise ValueError(f"it must hold {MASK} once, not {count} times")
    return query


def _distinct(targets: list[str]) -> list[str]:
    return list(dict.fromkeys(target.strip() for target in targets))


def _with_alternative(targets: list[str]) -> list[str]:
    if len(targets) < 2:
        raise ValueError(
            'ranking needs the true target and then wrong ones, such as ["sun", "moon"]'
        )
    return targets


class MaskRow(ProseRow):
    query: Annotated[Text, AfterValidator(_with_one_mask)]
    # The first is the truth, and any others are wrong options.
    target: Annotated[Texts, Field(min_length=1), AfterValidator(_distinct)]
    facts: Texts
    gold_facts: Texts = Field(default_factory=list)


class RankingRow(MaskRow):
    target: Annotated[Texts, AfterValidator(_distinct), AfterValidator(_with_alternative)]
