"""EntailmentBank: answer a science question from a pool of facts."""

from collections.abc import Sequence
from typing import ClassVar, Literal

from lm_eval_reasoning.contracts.evidence import Evidence
from lm_eval_reasoning.contracts.record import Doc, Record, Verdict
from lm_eval_reasoning.data import entailmentbank
from lm_eval_reasoning.data.rows import read_rows
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.scorers.estimates import Estimate
from lm_eval_reasoning.scorers.qa import answer_metrics, retrieval_recall
from lm_eval_reasoning.tasks.harness import ReasoningTask
from lm_eval_reasoning.tasks.options import Options


class FactOptions(Options):
    fact_type: Literal["facts", "gold_facts", "published_gold_facts", "single_fact"] = "facts"


class QuestionAnswering(ReasoningTask[FactOptions]):
    family = "entailmentbank"
    options_model = FactOptions
    directions: ClassVar[dict[str, bool | None]] = {"skipped_rows": None}

    def load_docs(self) -> list[Doc]:
        docs = self._all_docs()
        fact_type = self.options.fact_type
        # A question that comes with no facts at all is still a question.
        kept = [doc for doc in docs if fact_type == "facts" or self._pool(doc)]
        if not kept:
            field = "hypothesis" if fact_type == "single_fact" else "gold_facts"
            raise UserError(
                f"{self.name}: fact_type={fact_type} needs rows with '{field}', and this data has "
                "none. Use fact_type=facts."
            )
        self.config.metadata["skipped_rows"] = len(docs) - len(kept)
        return kept

    def _all_docs(self) -> list[Doc]:
        name = self.config.dataset_name
        chosen = self.chosen_file("entailmentbank_qa.jsonl")
        path = chosen or self.public_file(entailmentbank.QA_SOURCES[name])
        rows = read_rows(path, entailmentbank.QuestionRow)
        docs = [row.model_dump() | {"published_gold_facts": row.gold_facts} for row in rows]
        if not chosen and name in entailmentbank.PROOF_SOURCES:
            proofs = self.public_file(entailmentbank.PROOF_SOURCES[name])
            for doc, row in zip(docs, read_rows(proofs, entailmentbank.ProofRow), strict=True):
                doc["gold_facts"] = entailmentbank.proof_premises(row.proof, doc["facts"])
        return docs

    def _pool(self, doc: Doc) -> list[str]:
        if self.options.fact_type == "single_fact":
            return [doc["hypothesis"]] if doc["hypothesis"].strip() else []
        return list(doc[self.options.fact_type])

    def evidence(self, view: Doc) -> Evidence:
        gold_count = len(view["gold_facts"]) or None
        return Evidence(view["question"], tuple(self._pool(view)), gold_count=gold_count)

    def score(self, record: Record) -> Verdict:
        answer, trace = record.first_response.strip(), record.exchanges[0].trace
        metrics = answer_metrics(answer, record.doc["answer"][0])
        gold = record.doc["gold_facts"]
        if "retrieved" in trace and gold and self.options.fact_type != "single_fact":
            retrieved = [passage["text"] for passage in trace["retrieved"]]
            metrics["retrieval_recall"] = retrieval_recall(retrieved, gold)
        return Verdict(metrics, answer)

    def summarize(self, records: Sequence[Record]) -> dict[str, Estimate]:
        skipped = self.config.metadata.get("skipped_rows")
        return super().summarize(records) | ({"skipped_rows": Estimate(skipped)} if skipped else {})
