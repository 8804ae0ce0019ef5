"""One document's entry in the sample log. Scoring reads nothing else."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self, TypeAlias

from lm_eval_reasoning.errors import UserError

LOG_FORMAT = 1

Doc: TypeAlias = dict[str, Any]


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
            raise UserError(
                f"This sample log has format {trace['format']}, and this release reads up to "
                f"format {LOG_FORMAT}. Upgrade lm-eval-reasoning."
            )
        exchanges = [
            Exchange(request, request.get("responses", texts))
            for request, texts in zip(trace["requests"], row["resps"], strict=True)
        ]
        metrics = {name: row[name] for name in row["metrics"]}
        verdict = Verdict(metrics, row["filtered_resps"][0], trace["details"], trace.get("error"))
        return cls(row["doc_id"], row["doc"], exchanges, verdict)
