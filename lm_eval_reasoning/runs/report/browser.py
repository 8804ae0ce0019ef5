"""Pack the samples into the page, compressed, so that it unpacks only what is being looked at."""

import base64
import json
import zlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from more_itertools import chunked

from lm_eval_reasoning.runs.report.boards import Board
from lm_eval_reasoning.runs.report.results import NO_FILTER, is_number
from lm_eval_reasoning.runs.report.samples import Document, LogReader, Row

# Past this many bytes a page is slow to open, so further samples keep only scores and answers.
MAX_PACKED = 150_000_000
_BLOCK = 25


class Packer:
    def __init__(self, logs: LogReader) -> None:
        self._logs, self._room = logs, MAX_PACKED
        self.documents_left_out = 0

    def pack(self, board: Board) -> list[str]:
        """An index of scores and answers, then blocks of documents. Empty without sample logs."""
        views = {
            system.label(run) + f" [{name}]" * (len(run.rows) > 1 or name != NO_FILTER): {
                row.document.doc_id: row for row in rows
            }
            for system in board.systems
            for run in system.runs
            for name, rows in run.rows.items()
        }
        if not views:
            return []
        documents = sorted(row.document for row in next(iter(views.values())).values())
        index = json.dumps(_index(board, documents, views), separators=(",", ":"))
        packed = [_packed([index.encode()])]
        for block in chunked(documents, _BLOCK):
            if self._room <= 0:
                self.documents_left_out += len(block)
                continue
            packed.append(_packed(self._lines(block, views.values())))
            self._room -= len(packed[-1])
        return packed

    def _lines(self, block: list[Document], views: Iterable[dict[int, Row]]) -> Iterator[bytes]:
        """All runs of a document stand together, so what their prompts share is stored once."""
        for document in block:
            spans = [document.fields, *(view[document.doc_id].details for view in views)]
            yield b"[%b]\n" % b",".join(map(self._logs.text, spans))


def _index(
    board: Board, documents: list[Document], views: Mapping[str, dict[int, Row]]
) -> dict[str, Any]:
    # Only a share that is better when higher says which answers are wrong.
    shares = (c.metric.name for c in board.columns if c.is_share and c.higher_is_better)
    rows = {name: [view[d.doc_id] for d in documents] for name, view in views.items()}
    logged = {name for own in rows.values() for row in own for name in row.values}
    scores = {
        metric: [[_rounded(row.values.get(metric)) for row in own] for own in rows.values()]
        for metric in dict.fromkeys(shares)
        if metric in logged
    }
    return {
        "block": _BLOCK,
        "documents": [[d.doc_id, d.question, d.target, d.cluster] for d in documents],
        "runs": list(views),
        "answers": [[row.answer for row in own] for own in rows.values()],
        "metrics": [
            [m, own] for m, own in scores.items() if any(any(map(is_number, r)) for r in own)
        ],
    }


def _rounded(value: Any) -> float | None:
    return round(float(value), 6) if is_number(value) else None


def _packed(parts: Iterable[bytes]) -> str:
    return base64.b64encode(zlib.compress(b"".join(parts), level=3)).decode()
