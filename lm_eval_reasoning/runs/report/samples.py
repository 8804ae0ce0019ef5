"""Read sample logs. Numbers stay in memory, and the long texts wait in a temporary file."""

import json
from collections import Counter
from typing import IO, Any, NamedTuple

from xxhash import xxh64_hexdigest

from lm_eval_reasoning.contracts.record import LOG_FORMAT
from lm_eval_reasoning.runs.report import details
from lm_eval_reasoning.runs.report.results import NO_FILTER, Run

# Where a text lies in the spool, and its length.
Span = tuple[int, int]


class Document(NamedTuple):
    task: str
    doc_id: int
    # Equal for two runs that were asked the same thing.
    identity: str
    # The id that the data gives it.
    name: str
    cluster: str | None
    # RoMQA's number of answerable questions in the whole cluster.
    cluster_size: int | None
    question: str
    target: str
    fields: Span

    @property
    def key(self) -> tuple[str, int]:
        return self.task, self.doc_id


class Row(NamedTuple):
    """One run's result on one document, after one filter."""

    document: Document
    values: dict[str, Any]
    ratios: dict[str, list[float]]
    answer: str
    details: Span


class LogReader:
    def __init__(self, spool: IO[bytes]) -> None:
        self._spool, self._end = spool, 0
        self._documents: dict[tuple[Any, ...], Document] = {}

    def read(self, run: Run) -> dict[str, list[Row]]:
        """Raises ValueError if the log is not whole."""
        filters = list(dict.fromkeys(metric.filter for metric in run.scores)) or [NO_FILTER]
        names = [metric.name for metric in run.scores]
        rows: dict[str, list[Row]] = {}
        spans: dict[int, Span] = {}
        seen: Counter[int] = Counter()
        self._spool.seek(self._end)
        with run.log_path.open("rb") as file:
            for logged in map(json.loads, filter(bytes.strip, file)):
                trace, doc_id = logged.get("trace") or {}, int(logged["doc_id"])
                if trace.get("format", LOG_FORMAT) > LOG_FORMAT:
                    raise ValueError(f"it has format {trace['format']}. Upgrade lm-eval-reasoning")
                values = {n: logged[n] for n in logged.get("metrics", names) if n in logged}
                if doc_id not in spans:
                    spans[doc_id] = self._keep(details.describe(logged, values))
                # Older logs repeat each document for each filter, without naming it.
                own = logged.get("filter") or filters[seen[doc_id] % len(filters)]
                seen[doc_id] += 1
                ratios = trace.get("details", {}).get("ratios", {})
                document, answer = self._document(run, logged), details.answer(logged)
                rows.setdefault(own, []).append(
                    Row(document, values, ratios, answer, spans[doc_id])
                )
        if len(spans) < (run.size or 1):
            raise ValueError(f"it has {len(spans)} of {run.size or 'the'} documents")
        if any(len(own) != len(spans) for own in rows.values()):
            raise ValueError("its filters do not have one row for each document")
        return rows

    def text(self, span: Span) -> bytes:
        self._spool.seek(span[0])
        return self._spool.read(span[1])

    def _keep(self, value: Any) -> Span:
        start = self._end
        self._end += self._spool.write(json.dumps(value, separators=(",", ":")).encode())
        return start, self._end - start

    def _document(self, run: Run, logged: dict[str, Any]) -> Document:
        doc = logged["doc"]
        ours, trace = (doc, logged["trace"]) if run.family else ({}, {})
        whole = logged.get("doc_hash") or xxh64_hexdigest(json.dumps(doc).encode())
        cluster = trace.get("cluster") or _cluster_of_old_log(run, ours)
        key = (run.task, logged["doc_id"], whole, logged.get("target_hash"), cluster)
        if key not in self._documents:
            # Our documents hold their evidence, which options change. Their files are hashed.
            identity = f"{doc.get('id')} {logged.get('target_hash')}" if ours else whole
            self._documents[key] = Document(
                run.task,
                int(logged["doc_id"]),
                identity,
                str(ours.get("id")),
                cluster,
                ours.get("cluster_size"),
                details.question(logged),
                details.snippet(logged.get("target", "")),
                self._keep(details.clipped(doc)),
            )
        return self._documents[key]


def _cluster_of_old_log(run: Run, doc: dict[str, Any]) -> str | None:
    if run.family == "dynamicqa":
        return str((doc["subj"], doc["question"]))
    return str(doc["cluster_id"]) if "cluster_id" in doc else None
