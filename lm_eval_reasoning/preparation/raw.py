"""Raw EntailmentBank and StrategyQA rows, as questions."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Self

from pydantic import model_validator

from lm_eval_reasoning.data import entailmentbank, strategyqa
from lm_eval_reasoning.data.rows import Row, Text, read_rows
from lm_eval_reasoning.data.sources import Source, fetch
from lm_eval_reasoning.data.statements import REPOSITORY, QuestionRow

_OTHER_HASHES = {
    (1, "dev"): "a9779787851fcdf2cdd5841520deda73474ebc4915e562225744807b5d8d1f5d",
    (2, "dev"): "3271adc67c65149780adbd3729f6b19404ff288e1849905fc16c1c22814a28f7",
    (3, "dev"): "9a0fbf937661f13dc44d533623f241c624f5dadd82dac9512a4652dbb26a883b",
    (3, "test"): "0234caf458366b5a2f455f77801129f6db2497e7007a95ae1b878f0bf6be0ddb",
}
# The public raw files, by the name of what is made from each.
_SOURCES: dict[str, dict[str, Source]] = {
    "entailmentbank": {
        **{f"entailmentbank_{task}_test": s for task, s in entailmentbank.PROOF_SOURCES.items()},
        **{
            f"entailmentbank_task{task}_{split}": REPOSITORY.file(
                f"data/raw/entailmentbank/task_{task}/{split}.jsonl", sha256
            )
            for (task, split), sha256 in _OTHER_HASHES.items()
        },
    },
    "strategyqa": {"strategyqa": strategyqa.EXEMPLAR_SOURCE},
}


class _TreeRow(Row):
    question: Text
    answer: Text
    hypothesis: Text
    context: str
    proof: str = ""

    @model_validator(mode="after")
    def _proof_fits_context(self) -> Self:
        numbers = re.findall(r"sent([0-9]+):", self.context)
        if not numbers or numbers != [str(n) for n in range(1, len(numbers) + 1)]:
            raise ValueError("field 'context': it must number its facts sent1:, sent2: and so on")
        if "." in entailmentbank.context_facts(self.context):
            raise ValueError("field 'context': it has an empty fact")
        if unknown := set(re.findall(r"sent([0-9]+)", self.proof)) - set(numbers):
            raise ValueError(f"field 'proof': it uses sent{min(unknown)}, which the context lacks")
        return self


def public_files(dataset: str) -> dict[str, Path]:
    ways = ("name a copy with --raw_file PATH",)
    sources = sorted(_SOURCES[dataset].items())
    return {name: fetch(replace(source, alternatives=ways)) for name, source in sources}


def read_questions(dataset: str, path: Path) -> list[QuestionRow]:
    if dataset == "strategyqa":
        return [*read_rows(path, strategyqa.YesNoRow)]
    return [_question(row) for row in read_rows(path, _TreeRow)]


def _question(row: _TreeRow) -> QuestionRow:
    facts = entailmentbank.context_facts(row.context)
    return QuestionRow(
        question=row.question,
        answer=[row.answer],
        facts=facts,
        gold_facts=entailmentbank.proof_premises(row.proof, facts),
        hypothesis=entailmentbank.as_sentence(row.hypothesis),
    )
