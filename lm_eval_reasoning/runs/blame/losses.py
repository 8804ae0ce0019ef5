"""Who lost what: the numbers of `blame`, from its sample logs."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from lm_eval_reasoning.contracts.record import Record
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.runs.blame.log import ALL_GOLD, SINGLE, BlameLog, Condition
from lm_eval_reasoning.scorers.intervals import SHARE, Interval
from lm_eval_reasoning.scorers.paired import mean_interval, paired_difference
from lm_eval_reasoning.scorers.qa import retrieval_recall


class Step(NamedTuple):
    """One drop in score, and whose doing it is."""

    cause: str
    before: Condition
    after: Condition


class Blame:
    """Every number is over the same rows: those that all conditions scored."""

    def __init__(self, log: BlameLog) -> None:
        self.run = log.run
        rows = zip(*log.records.values(), strict=True)
        scored = [row for row in rows if all(record.verdict.error is None for record in row)]
        if not scored:
            raise UserError("No row was scored in every condition. See trace.error in the logs.")
        self.rows = len(scored)
        self.records = dict(zip(log.records, zip(*scored, strict=True), strict=True))
        self.ks = sorted({condition.k for condition in self.records if condition.k})
        everywhere = set.intersection(*({*r.verdict.metrics} for row in scored for r in row))
        self.metrics = [
            name
            for name in scored[0][0].verdict.metrics
            if name in everywhere and not name.startswith(("retrieval_", "recall@"))
        ]
        self.steps = [Step("reader", SINGLE, ALL_GOLD)] if SINGLE in self.records else []
        for k in self.ks:
            self.steps.append(Step("too_few_facts", ALL_GOLD, Condition("gold", k)))
            self.steps.append(Step("retriever", Condition("gold", k), Condition("retrieved", k)))

    def score(self, condition: Condition, metric: str) -> Interval:
        return mean_interval(self._values(condition, metric), SHARE)

    def loss(self, step: Step, metric: str) -> Interval:
        before, after = self._values(step.before, metric), self._values(step.after, metric)
        return paired_difference(before, after, SHARE)

    def relative_loss(self, step: Step, metric: str) -> float | None:
        """The loss as a share of the score before it."""
        before = self.score(step.before, metric).value
        return self.loss(step, metric).value / before if before else None

    def recall(self, k: int) -> Interval:
        return mean_interval(
            [retrieval_recall(found, gold) for found, gold in self._found(k)], SHARE
        )

    def retrieval_accuracy(self) -> Interval | None:
        """Recall with as many facts as are gold. None if the largest k is too small for that."""
        pairs = list(self._found(self.ks[-1]))
        if any(len(gold) > self.ks[-1] for _, gold in pairs):
            return None
        recalls = [retrieval_recall(found[: len(gold)], gold) for found, gold in pairs]
        return mean_interval(recalls, SHARE)

    def lost(self, step: Step, metric: str) -> list[dict[str, Any]]:
        """The questions whose score fell at this step, the worst first."""
        rows = zip(
            self.records[step.before],
            self.records[step.after],
            self.records[ALL_GOLD],
            self.records[Condition("retrieved", self.ks[0])],
            strict=True,
        )
        lost = [
            {
                "cause": step.cause,
                "k": step.after.k,
                # The other conditions' tasks drop rows, and number the rest afresh.
                "doc_id": numbered.doc_id,
                "question": after.doc.get("question") or after.doc["query"],
                "truth": (after.doc.get("answer") or after.doc["target"])[0],
                "loss": loss,
                "before": _outcome(before, metric),
                "after": _outcome(after, metric),
                "missed_gold_facts": [
                    fact for fact in _ranked(gold) if not retrieval_recall(_read(after), [fact])
                ],
            }
            for before, after, gold, numbered in rows
            if (loss := before.verdict.metrics[metric] - after.verdict.metrics[metric]) > 0
        ]
        return sorted(lost, key=lambda entry: -entry["loss"])

    def request_counts(self) -> dict[str, int]:
        traces = [e.trace for own in self.records.values() for r in own for e in r.exchanges]
        inputs = {
            (trace.get("prompt"), trace.get("continuation"), *trace["passages"]) for trace in traces
        }
        return {
            "requests": len(traces),
            "distinct": len(inputs),
            "shortened_evidence": sum(bool(trace.get("shortened")) for trace in traces),
        }

    def as_json(self) -> dict[str, Any]:
        accuracy = self.retrieval_accuracy()
        return {
            "rows": self.rows,
            "unscored": self.run["rows"] - self.rows,
            **self.request_counts(),
            "metrics": {metric: self._metric_json(metric) for metric in self.metrics},
            "recall": {k: self.recall(k)._asdict() for k in self.ks},
            "retrieval_accuracy": accuracy and accuracy._asdict(),
            "run": self.run,
        }

    def _metric_json(self, metric: str) -> dict[str, Any]:
        losses = [
            {
                "cause": step.cause,
                "k": step.after.k,
                **self.loss(step, metric)._asdict(),
                "relative": self.relative_loss(step, metric),
                "questions_lost": len(self.lost(step, metric)),
                "questions_won": len(self.lost(Step("", step.after, step.before), metric)),
            }
            for step in self.steps
        ]
        scores = {c.name: self.score(c, metric)._asdict() for c in self.records}
        return {"scores": scores, "losses": losses}

    def _values(self, condition: Condition, metric: str) -> list[float]:
        return [record.verdict.metrics[metric] for record in self.records[condition]]

    def _found(self, k: int) -> Iterator[tuple[list[str], list[str]]]:
        rows = zip(self.records[Condition("retrieved", k)], self.records[ALL_GOLD], strict=True)
        return ((_ranked(retrieved), _ranked(gold)) for retrieved, gold in rows)


def _ranked(record: Record) -> list[str]:
    return [passage["text"] for passage in record.exchanges[0].trace.get("retrieved", ())]


def _read(record: Record) -> list[str]:
    return list(record.exchanges[0].trace["passages"])


def _outcome(record: Record, metric: str) -> dict[str, Any]:
    verdict = record.verdict
    return {"answer": verdict.answer, "score": verdict.metrics[metric], "facts": _read(record)}
