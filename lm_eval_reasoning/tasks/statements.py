"""Tasks whose every row has a small pool of statements: answering, ranking and prediction.

The protocol is that of BehnamGhader, Miret and Reddy (2023), arXiv 2212.09146.
"""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from pydantic import PositiveInt, field_validator

from lm_eval_reasoning.contracts.evidence import BLANK, Evidence, Kind, Passage, numbered
from lm_eval_reasoning.contracts.record import Doc, Record, Verdict
from lm_eval_reasoning.contracts.request import CHAT, GUESSES, Request
from lm_eval_reasoning.data.statements import MASK, MaskRow, QuestionRow, RankingRow
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.scorers.estimates import Estimate
from lm_eval_reasoning.scorers.qa import answer_metrics, retrieval_recall
from lm_eval_reasoning.scorers.ranking import best_options, choice_credit, is_hit
from lm_eval_reasoning.tasks import fewshot
from lm_eval_reasoning.tasks.harness import ReasoningTask
from lm_eval_reasoning.tasks.options import Options

if TYPE_CHECKING:
    from lm_eval_reasoning.engines.base import Engine

logger = logging.getLogger(__name__)


class PoolOptions(Options):
    fact_type: str = "facts"
    # Depths at which to report recall. At "gold" it is the paper's retrieval accuracy.
    recall_at: tuple[PositiveInt | Literal["gold"], ...] = ()

    @field_validator("recall_at", mode="before")
    @classmethod
    def _as_list(cls, depths: Any) -> Any:
        return depths if isinstance(depths, list | tuple) else [depths]


class MaskOptions(PoolOptions):
    # There is no single fact, since the hypothesis is the sentence with its blank filled.
    fact_type: Literal["facts", "gold_facts", "published_gold_facts"] = "facts"


class QuestionOptions(PoolOptions):
    fact_type: Literal["facts", "gold_facts", "published_gold_facts", "single_fact"] = "facts"
    fewshot: str | None = None


def as_docs(rows: Sequence[QuestionRow | MaskRow]) -> list[Doc]:
    return [row.model_dump() | {"published_gold_facts": row.gold_facts} for row in rows]


class StatementTask[PoolOptionsT: PoolOptions](ReasoningTask[PoolOptionsT]):
    scoring_options: ClassVar[frozenset[str]] = frozenset({"recall_at"})

    @property
    def request_kind(self) -> Kind:
        raise NotImplementedError

    def all_docs(self) -> list[Doc]:
        """Every row, whatever `fact_type` is."""
        raise NotImplementedError

    def load_docs(self) -> list[Doc]:
        docs = self.all_docs()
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
        with_gold = [doc for doc in kept if doc["gold_facts"] and doc["facts"]]
        if strays := sum(retrieval_recall(d["facts"], d["gold_facts"]) < 1 for d in with_gold):
            logger.warning(
                "%s: %d rows have a gold fact that is not among their facts, so no retriever can "
                "find it there. The two must match but for letter case.",
                self.name,
                strays,
            )
        return kept

    def _pool(self, doc: Doc) -> list[str]:
        if self.options.fact_type == "single_fact":
            return [doc["hypothesis"]] if doc["hypothesis"].strip() else []
        return list(doc[self.options.fact_type])

    def pool_evidence(self, doc: Doc, query: str, options: Sequence[str] = ()) -> Evidence:
        return Evidence(
            query,
            tuple(self._pool(doc)),
            gold_count=len(doc["gold_facts"]) or None,
            kind=self.request_kind,
            options=tuple(sorted(options)),
        )

    def build_all_requests(self, **settings: Any) -> None:
        super().build_all_requests(**settings)
        flags = {
            "--num_fewshot": self.config.num_fewshot,
            "--system_instruction": settings.get("system_instruction"),
            CHAT: settings.get("apply_chat_template"),
        }
        framing = frozenset(flag for flag, value in flags.items() if value)
        for request in self.instances:
            request.framing = framing

    def construct_requests(self, doc: Doc, ctx: Any, **settings: Any) -> list[Request]:
        requests = super().construct_requests(doc, ctx, **settings)
        if self.OUTPUT_TYPE == "multiple_choice":
            for request, option in zip(requests, self.options_of(doc), strict=True):
                request.option = option
        return requests

    def options_of(self, doc: Doc) -> tuple[str, ...]:
        evidence = self.evidence(doc)
        return evidence.options if evidence else ()

    def score_options(self, record: Record, truth: str) -> Verdict:
        """`acc` goes by mean token loss. A back end with no tokenizer gets only `acc_sum`."""
        exchanges = dict(zip(self.options_of(record.doc), record.exchanges, strict=True))
        traces = {option: exchange.trace for option, exchange in exchanges.items()}
        given = {option: exchange.responses[0][0] for option, exchange in exchanges.items()}
        if traces[truth].get("own_rule"):
            rules = {"acc": given}
        elif all(trace["tokens"] for trace in traces.values()):
            means = {option: given[option] / traces[option]["tokens"] for option in given}
            rules = {"acc": means, "acc_sum": given}
        else:
            rules = {"acc_sum": given}
        metrics = {name: choice_credit(scores, truth) for name, scores in rules.items()}
        scores = rules.get("acc", given)
        metrics |= self.recall(record.doc, traces[truth])
        return Verdict(metrics, " | ".join(best_options(scores)), {"scores": scores})

    def recall(self, doc: Doc, trace: dict[str, Any]) -> dict[str, float]:
        gold = doc["gold_facts"]
        if "retrieved" not in trace or not gold or self.options.fact_type == "single_fact":
            return {}
        retrieved = [passage["text"] for passage in trace["retrieved"]]
        # From a corpus, fewer than k passages means that no more matched.
        reached = trace.get("k", len(retrieved))
        if "k" in trace:
            retrieved = [_without_title(text, gold) for text in retrieved]
        metrics = {"retrieval_recall": retrieval_recall(retrieved, gold)}
        for depth in self.options.recall_at:
            k = len(gold) if depth == "gold" else depth
            if reached >= (k if "k" in trace else min(k, len(self._pool(doc)))):
                metrics[_recall_name(depth)] = retrieval_recall(retrieved[:k], gold)
        return metrics

    def summarize(self, records: Sequence[Record]) -> dict[str, Estimate]:
        summary = super().summarize(records)
        judged = [r.verdict.metrics for r in records if "retrieval_recall" in r.verdict.metrics]
        for name in map(_recall_name, self.options.recall_at):
            # A mean over only the rows that were retrieved deeply enough would be of the easy ones.
            if not (judged and all(name in metrics for metrics in judged)):
                summary.pop(name, None)
                logger.warning(
                    "%s: %s is left out. It needs gold facts, and a retrieval model whose k "
                    "reaches that depth.",
                    self.name,
                    name,
                )
        return summary


def _without_title(passage: str, gold: Sequence[str]) -> str:
    """An index puts a passage's title on a line above its text."""
    return passage if retrieval_recall([passage], gold) else passage.split("\n", 1)[-1]


def _recall_name(depth: int | str) -> str:
    return "retrieval_accuracy" if depth == "gold" else f"recall@{depth}"


class Answering(StatementTask[QuestionOptions]):
    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__(config)
        if mode := self.options.fewshot:
            self.OUTPUT_TYPE = self.config.output_type = "generate_until"
            self.config.doc_to_text = fewshot.TEMPLATES[mode]
            given = self.config.generation_kwargs or {"max_gen_toks": fewshot.MAX_GEN_TOKS}
            self.config.generation_kwargs = given | {"until": given.get("until") or fewshot.STOPS}

    @property
    def request_kind(self) -> Kind:
        return "answer" if self.OUTPUT_TYPE == "generate_until" else "choose"

    def read_demonstrations(self) -> list[QuestionRow]:
        """The solved questions of the `fewshot` option."""
        raise NotImplementedError

    @cached_property
    def _demonstrations(self) -> list[Doc]:
        return [
            {
                "context": numbered([Passage(fact) for fact in row.facts]),
                "question": row.question,
                "answer": row.answer[0],
            }
            for row in self.read_demonstrations()
        ]

    def load_exemplars(self, shots: int) -> None:
        if shots and self.options.fewshot:
            raise UserError(f"{self.name}: fewshot brings its own examples. Remove --num_fewshot.")
        super().load_exemplars(shots)

    def views(self, doc: Doc) -> list[Doc]:
        return [doc | {"demonstrations": self._demonstrations} if self.options.fewshot else doc]

    def question_evidence(self, doc: Doc, options: Sequence[str] = ()) -> Evidence:
        evidence = self.pool_evidence(doc, doc["question"], options)
        if not self.options.fewshot:
            return evidence
        solved = tuple((shown["question"], shown["answer"]) for shown in self._demonstrations)
        return replace(evidence, numbered=True, solved=solved)

    def evidence(self, view: Doc) -> Evidence:
        return self.question_evidence(view)

    def score(self, record: Record) -> Verdict:
        answer, trace = record.first_response.strip(), record.exchanges[0].trace
        metrics = answer_metrics(answer, record.doc["answer"][0])
        return Verdict(metrics | self.recall(record.doc, trace), answer)


class MaskedTask(StatementTask[MaskOptions]):
    options_model = MaskOptions
    row_model: ClassVar[type[MaskRow]] = MaskRow


class Ranking(MaskedTask):
    request_kind: Kind = "rank"
    row_model = RankingRow

    def evidence(self, view: Doc) -> Evidence:
        return self.pool_evidence(view, view["query"].replace(MASK, BLANK), view["target"])

    def doc_to_choice(self, doc: Doc, doc_to_choice: Any = None) -> list[str]:
        return [doc["query"].replace(MASK, option) for option in self.options_of(doc)]

    def score(self, record: Record) -> Verdict:
        return self.score_options(record, record.doc["target"][0])


class Prediction(MaskedTask):
    request_kind: Kind = "predict"
    # How the model is shown the blank: one of the template's three forms.
    _form = "prefix"

    def check_back_end(self, engine: Engine, uses_chat_template: bool) -> None:
        super().check_back_end(engine, uses_chat_template)
        if uses_chat_template:
            self._form = "instruction"
        elif getattr(engine.lm, "backend", None) == "seq2seq":
            self._form = "sentinel" if BLANK in engine.lm.tokenizer.get_vocab() else "instruction"
        else:
            self._form = "prefix"

    def views(self, doc: Doc) -> list[Doc]:
        before, _, after = doc["query"].partition(MASK)
        return [doc | {"before": before, "after": after, "form": self._form}]

    def evidence(self, view: Doc) -> Evidence:
        return self.pool_evidence(view, view["query"].replace(MASK, BLANK))

    def score(self, record: Record) -> Verdict:
        answer, trace = record.first_response.strip(), record.exchanges[0].trace
        target = record.doc["target"][0]
        metrics = {"hits@1": float(is_hit([answer], target))}
        if "guesses" in trace:
            metrics[f"hits@{GUESSES}"] = float(is_hit(trace["guesses"], target))
        return Verdict(metrics | self.recall(record.doc, trace), answer)
