"""EntailmentBank as prepared by BehnamGhader, Miret and Reddy (2023)."""

import re
from pathlib import Path

from lm_eval_reasoning.data.rows import Row, read_rows
from lm_eval_reasoning.data.sources import Repository
from lm_eval_reasoning.data.statements import REPOSITORY, QuestionRow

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
LM_SOURCES = {
    "task1": REPOSITORY.file(
        "data/lm/entailment_1_test.json",
        "5f696699672c357145c40b1ac291ab7d09f547993aea9879a6dd78a5560c545d",
    ),
    "task2": REPOSITORY.file(
        "data/lm/entailment_2_test.json",
        "38bc6af3b7dc171e746581cacf38345e05d1d54640d91bbccad21d87dd2f9bbb",
    ),
    "task3": REPOSITORY.file(
        "data/lm/entailment_3_test.json",
        "a1fd555cf9ddd111c391e5280e0818711edd3fb4bad47295cf9c1d12fda3432e",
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
EXEMPLAR_SOURCE = Repository(
    "allenai/entailment_bank", "daac2fdb7ab52ec3ef8f2953f59288c1edd7c2f0"
).file(
    "data/processed_data/angles/task_1/train.jsonl",
    "620f31c45f6c906012f27f926b1e9a1ed31573a463b0ed7ff842d84f1e42b713",
)
_EXEMPLAR_IDS = (
    "TIMSS_2011_4_pg70",
    "Mercury_405064",
    "VASoL_2011_5_23",
    "ACTAAP_2009_7_13",
    "VASoL_2009_3_9",
)


class ProofRow(Row):
    context: str
    proof: str


class _FlatRow(Row):
    id: str
    # Fields in one string: `$proof$ ; $question$ = ... ; $answer$ = ...`.
    input: str


def as_sentence(text: str) -> str:
    return f"{text.strip().capitalize()}."


def context_facts(context: str) -> list[str]:
    """The facts of `sent1: ... sent2: ...`."""
    return [as_sentence(text) for text in re.split(r"\W*sent[0-9]+:\W*", context)[1:]]


def proof_premises(proof: str, facts: list[str]) -> list[str]:
    """Every fact that the proof uses, once, in the proof's order. `sentN` is the Nth fact."""
    premises = " ".join(step.partition("->")[0] for step in proof.split(";"))
    return list(dict.fromkeys(facts[int(n) - 1] for n in re.findall(r"sent(\d+)", premises)))


def read_gold_facts(path: Path) -> dict[tuple[str, ...], list[str]]:
    """The complete gold facts of each pool. The paper's files name their raw rows no other way."""
    proofs = {tuple(context_facts(row.context)): row.proof for row in read_rows(path, ProofRow)}
    return {facts: proof_premises(proof, list(facts)) for facts, proof in proofs.items()}


def read_exemplars(path: Path) -> list[QuestionRow]:
    """The paper's five training rows."""
    inputs = {row.id: row.input for row in read_rows(path, _FlatRow)}
    exemplars = []
    for name in _EXEMPLAR_IDS:
        _, question, answer, _, context = re.split(r" ; \$\w+\$ = ", inputs[name])
        facts = context_facts(context)
        exemplars.append(QuestionRow(question=question, answer=[answer], facts=facts))
    return exemplars
