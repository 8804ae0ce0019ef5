"""Read sample logs. Numbers stay in memory, and the long texts wait in temporary files."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from pydantic_core import from_json, to_json
from xxhash import xxh64_hexdigest

from lm_eval_reasoning.contracts.record import LOG_FORMAT
from lm_eval_reasoning.errors import NewerFormatError
from lm_eval_reasoning.runs.report import details
from lm_eval_reasoning.runs.report.results import NO_FILTER, Run

_BUFFER = 2**20
# Where a text begins in a file, and its length.
Span = tuple[int, int]


class Document(NamedTuple):
    # The task and the document's number in it.
    key: tuple[str, int]
    # Equal for two runs that were asked the same thing.
    identity: str
    # The id that the data gives it.
    name: str
    cluster: str | None
    # RoMQA's number of answerable questions in the whole cluster.
    cluster_size: int | None


class Row(NamedTuple):
    """One run's result on one document, after one filter."""

    document: Document
    values: dict[str, Any]
    ratios: dict[str, list[float]]
    answer: str
    in_log: Span
    # Of what the browser shows, in the run's spool.
    in_spool: Span


def read_log(run: Run, spool_path: Path) -> dict[str, list[Row]]:
    """The rows by filter. Raises ValueError if the log is not whole."""
    filters = list(dict.fromkeys(metric.filter for metric in run.scores)) or [NO_FILTER]
    names, is_ours = [metric.name for metric in run.scores], bool(run.family)
    rows: dict[str, list[Row]] = {}
    spans: dict[int, Span] = {}
    seen: Counter[int] = Counter()
    read = written = 0
    with run.log_path.open("rb", _BUFFER) as log, spool_path.open("wb", _BUFFER) as spool:
        for line in log:
            in_log, read = (read, len(line)), read + len(line)
            if line.isspace():
                continue
            logged = _parsed(line)
            trace, doc_id = logged.get("trace") or {}, int(logged["doc_id"])
            if trace.get("format", LOG_FORMAT) > LOG_FORMAT:
                raise NewerFormatError("it", trace["format"], LOG_FORMAT)
            values = {n: logged[n] for n in logged.get("metrics", names) if n in logged}
            if doc_id not in spans:
                length = spool.write(as_json(details.describe(logged, values)))
                spans[doc_id], written = (written, length), written + length
            # Older logs repeat each document for each filter, without naming it.
            own = logged.get("filter") or filters[seen[doc_id] % len(filters)]
            seen[doc_id] += 1
            document = (_our_document if is_ours else _document)((run.task, doc_id), logged)
            ratios, answer = trace.get("details", {}).get("ratios", {}), details.answer(logged)
            row = Row(document, values, ratios, answer, in_log, spans[doc_id])
            rows.setdefault(own, []).append(row)
    if len(spans) < (run.size or 1):
        raise ValueError(f"it has {len(spans)} of {run.size or 'the'} documents")
    if any(len(own) != len(spans) for own in rows.values()):
        raise ValueError("its filters do not have one row for each document")
    return {name: sorted(own, key=lambda row: row.document.key) for name, own in rows.items()}


def read_spans(path: Path, spans: Iterable[Span]) -> list[bytes]:
    texts = []
    with path.open("rb", 0) as file:
        for start, length in spans:
            file.seek(start)
            texts.append(file.read(length))
    return texts


def as_json(value: Any) -> bytes:
    """JSON that a browser reads, which has no NaN."""
    return to_json(value, inf_nan_mode="strings")


def _parsed(line: bytes) -> Any:
    try:
        return from_json(line, cache_strings="keys")
    except ValueError:
        raise ValueError("it is cut off, or has a line that is not JSON") from None


def _document(key: tuple[str, int], logged: dict[str, Any]) -> Document:
    if not isinstance(logged["doc"], dict):
        raise TypeError("a document must be an object")
    identity = logged.get("doc_hash") or xxh64_hexdigest(to_json(logged["doc"]))
    return Document(key, identity, "", None, None)


def _our_document(key: tuple[str, int], logged: dict[str, Any]) -> Document:
    """Options change the evidence in a document, so its hash is no identity."""
    doc, name = logged["doc"], str(logged["doc"].get("id"))
    cluster = logged["trace"].get("cluster") or _cluster_of_old_log(doc)
    identity = f"{name} {logged.get('target_hash')}"
    return Document(key, identity, name, cluster, doc.get("cluster_size"))


def _cluster_of_old_log(doc: dict[str, Any]) -> str | None:
    """RoMQA's and DynamicQA's, from before rows had `trace.cluster`."""
    if "replace_name" in doc:
        return str((doc["subj"], doc["question"]))
    return str(doc["cluster_id"]) if "cluster_id" in doc else None
