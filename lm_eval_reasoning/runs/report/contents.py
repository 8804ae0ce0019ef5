"""All that a report holds, and how its numbers read in the page and the tables alike."""

from dataclasses import dataclass, field
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from lm_eval_reasoning import __version__
from lm_eval_reasoning.runs.charts import Chart
from lm_eval_reasoning.runs.report.blame import BlameSection
from lm_eval_reasoning.runs.report.boards import Board
from lm_eval_reasoning.runs.report.discovery import Folder
from lm_eval_reasoning.runs.report.standings import Column, Standing
from lm_eval_reasoning.runs.report.systems import Name, cell_label
from lm_eval_reasoning.scorers.intervals import Interval

_ARROWS = {True: "↑", False: "↓", None: ""}


@dataclass
class Report:
    folder: Folder
    boards: list[Board] = field(default_factory=list)
    samples: dict[Board, list[str]] = field(default_factory=dict)
    blames: list[BlameSection] = field(default_factory=list)
    training: list[Chart] = field(default_factory=list)

    @property
    def headlines(self) -> list[Board]:
        """The boards that the overview has a column for."""
        return [board for board in self.boards if board.columns and not board.is_member]

    @property
    def overview(self) -> dict[Name, list[Standing | None]]:
        """Each system's headline score on every board. Tasks are never averaged."""
        by_name = [
            {system.name: own for system, own in board.columns[0].standings.items()}
            for board in self.headlines
        ]
        names = sorted({name for own in by_name for name in own})
        return {name: [own.get(name) for own in by_name] for name in names}


def number(value: float, is_share: bool, sign: str = "") -> str:
    if is_share:
        return f"{100 * value:{sign}z.1f}"
    return f"{value:{sign}z.3f}" if abs(value) < 1000 else f"{value:{sign}.4g}"


def limits(found: Interval, is_share: bool) -> str:
    if found.low is None or found.high is None:
        return ""
    return f"[{number(found.low, is_share)}, {number(found.high, is_share)}]"


def p_value(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"


def unit(column: Column) -> str:
    return " ".join(filter(None, ["%" * column.is_share, _ARROWS[column.higher_is_better]]))


@cache
def templates() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__, "assets"),
        autoescape=select_autoescape(),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    filters: list[Any] = [number, limits, p_value, unit, cell_label]
    environment.filters |= {own.__name__: own for own in filters}
    environment.globals["release"] = __version__
    return environment
