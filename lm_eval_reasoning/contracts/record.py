"""One document's entry in the sample log. Scoring reads nothing else."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from lm_eval_reasoning.errors import NewerFormatError

LOG_FORMAT = 1

# A debate's transcript in a request's trace, and each round's verdict in a verdict's details.
DEBATE, ROUNDS = "debate", "rounds"
# What a model had to leave out: the count in the results, and the flag in a request's trace.
LOSSES = {
    "shortened_evidence": "shortened",
    "truncated_prompts": "truncated",
    "shortened_replies": "shortened_replies",
}

type Doc = dict[str, Any]


def at_round(metric: str, number: int) -> str:
    return f"{metric}@round{number}"


def split_round(name: str) -> tuple[str, int | None]:
    """The metric, and the round of a debate after which it was taken."""
    metric, mark, number = name.rpartition("@round")
    return (metric, int(number)) if mark and number.isdecimal() else (name, None)


def with_answers(trace: dict[str, Any], rounds: Sequence[Sequence[str | None]]) -> dict[str, Any]:
    """A debate's trace, with what the task read from each reply."""
    answers = (answer for answers in rounds for answer in answers)
    entries = zip(trace[DEBATE], answers, strict=True)
    return trace | {DEBATE: [entry | {"answer": answer} for entry, answer in entries]}


class Exchange(NamedTuple):
    """One request: what the model did with it, and every response."""

    trace: dict[str, Any]
    responses: list[Any]


@dataclass
class Verdict:
    """How one document was scored. Every value is JSON."""

    metrics: dict[str, float] = field(default_factory=dict)
    answer: str = ""
    details: dict[str, Any] = field(default_factory=dict)
    # Why the scorer failed. Such a document is counted as unscored, never as wrong.
    error: str | None = None


@dataclass
class Record:
    doc_id: int
    doc: Doc
    exchanges: list[Exchange]
    verdict: Verdict = field(default_factory=Verdict)

    @property
    def first_response(self) -> Any:
        return self.exchanges[0].responses[0]

    @property
    def is_debated(self) -> bool:
        return any(DEBATE in exchange.trace for exchange in self.exchanges)

    def log_fields(self) -> dict[str, Any]:
        """The fields that we set on the harness's row for this document."""
        verdict = self.verdict
        requests = [
            # The harness saves `resps` as strings, which loses nothing only for text.
            trace
            if all(isinstance(response, str) for response in responses)
            else trace | {"responses": responses}
            for trace, responses in self.exchanges
        ]
        if self.is_debated and ROUNDS in verdict.details:
            answers = [saved["details"]["answers"] for saved in verdict.details[ROUNDS]]
            requests = [with_answers(requests[0], answers)]
        trace = {"format": LOG_FORMAT, "requests": requests, "details": verdict.details}
        return {
            "resps": [exchange.responses for exchange in self.exchanges],
            "filtered_resps": [verdict.answer],
            "metrics": list(verdict.metrics),
            **verdict.metrics,
            "trace": trace if verdict.error is None else trace | {"error": verdict.error},
        }

    @classmethod
    def from_log(cls, row: dict[str, Any]) -> Self:
        trace = row["trace"]
        if trace["format"] > LOG_FORMAT:
            raise NewerFormatError("This sample log", trace["format"], LOG_FORMAT)
        exchanges = [
            Exchange(request, request.get("responses", texts))
            for request, texts in zip(trace["requests"], row["resps"], strict=True)
        ]
        metrics = {name: row[name] for name in row["metrics"]}
        verdict = Verdict(metrics, row["filtered_resps"][0], trace["details"], trace.get("error"))
        return cls(row["doc_id"], row["doc"], exchanges, verdict)
