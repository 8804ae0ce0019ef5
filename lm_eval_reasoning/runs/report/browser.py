"""Pack the samples into the page, compressed, so that it unpacks only what is being looked at."""

import base64
import zlib
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from pydantic_core import from_json

from lm_eval_reasoning.runs.report import details
from lm_eval_reasoning.runs.report.boards import Board
from lm_eval_reasoning.runs.report.results import NO_FILTER, Run, is_number
from lm_eval_reasoning.runs.report.samples import Row, as_json, read_spans

# Past this many bytes a page is slow to open, so further samples keep only scores and answers.
MAX_PACKED = 150_000_000
_BLOCK, _THREADS = 25, 4


class _View(NamedTuple):
    """A run after one filter. All views of a board have the same documents, in order."""

    label: str
    rows: list[Row]
    spool: Path


class Packer:
    def __init__(self, spools: Mapping[Run, Path]) -> None:
        self._spools, self._room = spools, MAX_PACKED
        self.documents_left_out = 0

    def pack(self, board: Board) -> list[str]:
        """An index of scores and answers, then blocks of documents. Empty without sample logs."""
        runs = {run: system.label(run) for system in board.systems for run in system.runs}
        views = [
            _View(label if name == NO_FILTER else f"{label} [{name}]", rows, self._spools[run])
            for run, label in runs.items()
            for name, rows in run.rows.items()
        ]
        if not views:
            return []
        listed, fields = _documents(next(run for run in runs if run.rows))
        packed = [_packed(as_json(_index(board, views) | {"documents": listed}))]
        starts = range(0, len(fields), _BLOCK) if self._room > 0 else ()
        with ThreadPoolExecutor(_THREADS) as pool:
            for block in pool.map(partial(_block, fields, views), starts):
                packed.append(block)
                self._room -= len(block)
                if self._room <= 0:
                    pool.shutdown(cancel_futures=True)
                    break
        self.documents_left_out += len(fields[_BLOCK * (len(packed) - 1) :])
        return packed


def _documents(run: Run) -> tuple[list[list[Any]], list[bytes]]:
    """Each document's line in the list, and all its fields."""
    listed, fields = [], []
    for row in next(iter(run.rows.values())):
        logged = from_json(*read_spans(run.log_path, [row.in_log]))
        texts = details.question(logged), details.snippet(logged.get("target", ""))
        listed.append([logged["doc_id"], *texts, row.document.cluster])
        fields.append(as_json(details.clipped(logged["doc"])))
    return listed, fields


def _block(fields: Sequence[bytes], views: Sequence[_View], start: int) -> str:
    """All runs of a document stand together, so what their prompts share is stored once."""
    part = slice(start, start + _BLOCK)
    by_run = (read_spans(view.spool, [row.in_spool for row in view.rows[part]]) for view in views)
    documents = zip(fields[part], *by_run, strict=True)
    return _packed(b"".join(b"[%b]\n" % b",".join(texts) for texts in documents))


def _index(board: Board, views: Sequence[_View]) -> dict[str, Any]:
    # Only a share that is better when higher says which answers are wrong.
    shares = (c.metric.name for c in board.columns if c.is_share and c.higher_is_better)
    scores = {
        metric: [[_score(row.values.get(metric)) for row in view.rows] for view in views]
        for metric in dict.fromkeys(shares)
    }
    return {
        "block": _BLOCK,
        "runs": [view.label for view in views],
        "answers": [[row.answer for row in view.rows] for view in views],
        "metrics": [[m, own] for m, own in scores.items() if any(set(run) - {None} for run in own)],
    }


def _score(value: Any) -> int | None:
    """In ten-thousandths, rounded down, so that only a full score is right."""
    return int(value * 10_000 + 1e-6) if is_number(value) else None


def _packed(text: bytes) -> str:
    return base64.b64encode(zlib.compress(text, level=3)).decode()
