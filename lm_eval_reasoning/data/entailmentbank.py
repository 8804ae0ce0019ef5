"""EntailmentBank as prepared by BehnamGhader, Miret and Reddy (2023)."""

import re
from typing import Annotated

from pydantic import Field

from lm_eval_reasoning.data.rows import Row, Text, Texts
from lm_eval_reasoning.data.sources import Repository

REPOSITORY = Repository(
    "McGill-NLP/retriever-lm-reasoning", "720bfe8a4393081f1b7737bb067bb1497da5eab3"
)
QA_SOURCES = {
    "task1": REPOSITORY.file(
        "data/qa/entailment_1_test.json",
        "93a81716117b15bddba8381cb38145432bc24a61bb6c4c9b61b1119b78f40696",
    ),
    "task2": REPOSITORY.file(
        "data/qa/entailment_2_test.json",
        "09f1bc9d7f808001b0913c99b32f1595eec052ef726f621a74ff8af8fa7d4251",
    ),
    "task3": REPOSITORY.file(
        "data/qa/entailment_3_test.json",
        "2842229c9773ff79bf7a4a611319737d1e07e4c52e96ecee5be232e191115404",
    ),
}
# Task 3 has no proofs.
PROOF_SOURCES = {
    "task1": REPOSITORY.file(
        "data/raw/entailmentbank/task_1/test.jsonl",
        "493aacd5eef6ce460c12705e3c8bc028192f90c3317f42dbb718c3bcf0ba2f28",
    ),
    "task2": REPOSITORY.file(
        "data/raw/entailmentbank/task_2/test.jsonl",
        "8bba350ef207f92f9d153e3b1651d90535586a157e444fe037756a8c1cb84f0f",
    ),
}


class QuestionRow(Row):
    question: Text
    # The first is the truth. Any others are wrong options, not aliases.
    answer: Annotated[Texts, Field(min_length=1)]
    facts: Texts
    gold_facts: Texts = Field(default_factory=list)
    hypothesis: str = ""


class ProofRow(Row):
    proof: str


def proof_premises(proof: str, facts: list[str]) -> list[str]:
    """Every fact that the proof uses, once, in the proof's order. `sentN` is the Nth fact."""
    premises = " ".join(step.partition("->")[0] for step in proof.split(";"))
    return list(dict.fromkeys(facts[int(n) - 1] for n in re.findall(r"sent(\d+)", premises)))
