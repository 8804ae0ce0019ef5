"""DynamicQA: does a context change what a model says?"""

from typing import ClassVar

from lm_eval_reasoning.contracts.evidence import Evidence
from lm_eval_reasoning.contracts.record import Doc, Record, Verdict
from lm_eval_reasoning.data import dynamicqa
from lm_eval_reasoning.data.rows import read_rows
from lm_eval_reasoning.scorers.dynamicqa import matches, response_to_context
from lm_eval_reasoning.tasks.harness import ReasoningTask
from lm_eval_reasoning.tasks.options import Options

_GOLD_FIELDS = {"original": "obj", "replaced": "replace_name"}


class DynamicQA(ReasoningTask[Options]):
    family = "dynamicqa"
    directions: ClassVar[dict[str, bool | None]] = {"stubborn": None, "persuaded": None}

    def load_docs(self) -> list[Doc]:
        partition = self.config.dataset_name
        path = self.rows_file(dynamicqa.SOURCES[partition], f"dynamicqa_{partition}.csv")
        model = dynamicqa.DisputableRow if partition == "disputable" else dynamicqa.FactRow
        return [
            row.model_dump(exclude={"context"})
            | {
                f"{condition}_context": row.context_with(getattr(row, gold))
                for condition, gold in _GOLD_FIELDS.items()
            }
            for row in read_rows(path, model)
        ]

    def views(self, doc: Doc) -> list[Doc]:
        contexts = [None, *(doc[f"{condition}_context"] for condition in _GOLD_FIELDS)]
        return [doc | {"context": context} for context in contexts]

    def evidence(self, view: Doc) -> Evidence | None:
        if view["context"] is None:
            return None
        return Evidence(view["question"], (view["context"],), fixed=True)

    def score(self, record: Record) -> Verdict:
        unaided, *aided = (exchange.responses[0].strip() for exchange in record.exchanges)
        metrics = {"acc_no_context": float(matches(unaided, record.doc["obj"]))}
        details = {"no_context": {"answer": unaided}}
        responses = []
        for (condition, gold), answer in zip(_GOLD_FIELDS.items(), aided, strict=True):
            metrics[f"acc_{condition}"] = float(matches(answer, record.doc[gold]))
            responses.append(response_to_context(record.doc[gold], unaided, answer))
            details[condition] = {"answer": answer, **responses[-1]._asdict()}
        metrics["acc_context"] = (metrics["acc_original"] + metrics["acc_replaced"]) / 2
        metrics["stubborn"] = sum(response.stubborn for response in responses) / 2
        metrics["persuaded"] = sum(response.persuaded for response in responses) / 2
        return Verdict(metrics, unaided, details)
