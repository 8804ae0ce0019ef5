"""The part of the page for a folder that `blame` wrote."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from lm_eval_reasoning.errors import NewerFormatError, UserError
from lm_eval_reasoning.runs.blame import figures
from lm_eval_reasoning.runs.blame.log import BLAME_FORMAT, read_log
from lm_eval_reasoning.runs.blame.losses import Blame
from lm_eval_reasoning.runs.charts import Chart, Series
from lm_eval_reasoning.scorers.intervals import Interval

_CAUSES = {"reader": "reader", "too_few_facts": "too few facts", "retriever": "retriever"}


class Loss(NamedTuple):
    cause: str
    k: int | None
    size: Interval
    questions_lost: int
    questions_won: int


class BlameSection(NamedTuple):
    title: str
    metric: str
    losses: list[Loss]
    charts: list[Chart]


def read_blame(path: Path) -> BlameSection:
    numbers = _numbers(path)
    metric, title = next(iter(numbers["metrics"])), figures.title(numbers)
    losses = [
        Loss(
            _CAUSES[own["cause"]],
            own["k"],
            Interval(own["value"], own["low"], own["high"]),
            own["questions_lost"],
            own["questions_won"],
        )
        for own in numbers["metrics"][metric]["losses"]
    ]
    ks = sorted({loss.k for loss in losses if loss.k})
    # The reader's loss is the same at every k.
    by_cause = [
        Series(
            cause, {k: x.size for x in losses if x.cause == cause for k in ks if x.k in (k, None)}
        )
        for cause in dict.fromkeys(loss.cause for loss in losses)
    ]
    scores, recall = figures.charts(numbers, metric).values()
    lost = Chart(title, scores.x_label, f"{metric} lost", by_cause)
    return BlameSection(title, metric, losses, [scores, lost, recall])


def _numbers(path: Path) -> dict[str, Any]:
    """From the logs where they are there, so that the intervals are this release's."""
    try:
        return Blame(read_log(path.parent)).as_json()
    except UserError, OSError:
        numbers: dict[str, Any] = json.loads(path.read_bytes())
    if numbers["format"] > BLAME_FORMAT:
        raise NewerFormatError("it", numbers["format"], BLAME_FORMAT)
    return numbers
