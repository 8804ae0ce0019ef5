"""EntailmentBank: answer a science question, or complete its answer, from a pool of facts."""

from typing import Literal

from lm_eval_reasoning.contracts.record import Doc
from lm_eval_reasoning.data import entailmentbank
from lm_eval_reasoning.data.rows import read_rows
from lm_eval_reasoning.data.sources import SAMPLES
from lm_eval_reasoning.data.statements import QuestionRow
from lm_eval_reasoning.tasks import statements


class FactOptions(statements.QuestionOptions):
    fewshot: Literal["short"] | None = None


class QuestionAnswering(statements.Answering):
    family = "entailmentbank"
    options_model = FactOptions

    def all_docs(self) -> list[Doc]:
        name = self.config.dataset_name
        chosen = self.chosen_file("entailmentbank_qa.jsonl")
        path = chosen or self.public_file(entailmentbank.QA_SOURCES[name])
        docs = statements.as_docs(read_rows(path, QuestionRow))
        if not chosen and name in entailmentbank.PROOF_SOURCES:
            proofs = self.public_file(entailmentbank.PROOF_SOURCES[name])
            for doc, row in zip(docs, read_rows(proofs, entailmentbank.ProofRow), strict=True):
                doc["gold_facts"] = entailmentbank.proof_premises(row.proof, doc["facts"])
        return docs

    def read_demonstrations(self) -> list[QuestionRow]:
        if self.options.data == "sample":
            return read_rows(SAMPLES / "entailmentbank_fewshot.jsonl", QuestionRow)
        return entailmentbank.read_exemplars(self.public_file(entailmentbank.EXEMPLAR_SOURCE))


class _Masked(statements.MaskedTask):
    family = "entailmentbank"

    def all_docs(self) -> list[Doc]:
        name = self.config.dataset_name
        chosen = self.chosen_file("entailmentbank_lm.jsonl")
        path = chosen or self.public_file(entailmentbank.LM_SOURCES[name])
        docs = statements.as_docs(read_rows(path, self.row_model))
        if not chosen and name in entailmentbank.PROOF_SOURCES:
            proofs = self.public_file(entailmentbank.PROOF_SOURCES[name])
            gold_facts = entailmentbank.read_gold_facts(proofs)
            for doc in docs:
                doc["gold_facts"] = gold_facts[tuple(doc["facts"])]
        return docs


class Ranking(_Masked, statements.Ranking):
    pass


class Prediction(_Masked, statements.Prediction):
    pass
