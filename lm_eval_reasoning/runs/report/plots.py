"""The charts that each family calls for, from the leaderboards' own numbers."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from lm_eval_reasoning.runs.charts import Chart, Series
from lm_eval_reasoning.runs.report.boards import Board
from lm_eval_reasoning.runs.report.standings import Column
from lm_eval_reasoning.runs.report.systems import System
from lm_eval_reasoning.scorers.intervals import Interval

# Metrics that are the points of one curve: their names, and the chart's title and x axis.
_CURVES: list[tuple[re.Pattern[str], str, str, Any]] = [
    (re.compile(r"(maj@|pass@)(\d+)"), "{}k", "k, the number of samples", "log"),
    (re.compile(r"(.+)@round(\d+)"), "{} by round of debate", "round", "whole"),
]
_MAX_CURVES = 4
_PARTITIONS = ("static", "temporal", "disputable")
# Of each measure, the first form that the runs have. The others are in the tables.
_BY_PARTITION = [
    *(
        [f"{form}semantic_entropy_{prompt}" for form in ("", "discrete_")]
        for prompt in ("no_context", "original", "replaced")
    ),
    [r"coherent_persuasion", r"coherent_persuasion_top\d+"],
]

Points = dict[str, dict[Any, Interval]]


def board_charts(board: Board) -> list[Chart]:
    # MMLU's or MATH's subjects would each repeat their group's charts.
    return [] if board.is_member else [*_against_k(board), *_curves(board)]


def partition_charts(boards: Sequence[Board]) -> Iterator[Chart]:
    """DynamicQA's entropy and persuasion on static, temporal and disputable facts."""
    found = [(p, board) for p in _PARTITIONS for board in boards if board.task == f"dynamicqa_{p}"]
    for forms in _BY_PARTITION:
        having = [(p, board, own) for p, board in found for own in board.columns]
        names = (
            c.metric.name for f in forms for _, _, c in having if re.fullmatch(f, c.metric.name)
        )
        if name := next(names, None):
            points: Points = defaultdict(dict)
            for partition, board, own in having:
                if own.metric.name == name:
                    for system, standing in own.standings.items():
                        place = "\n".join([partition, *board.marks])
                        points[str(system.name)][place] = standing.score
            title = f"DynamicQA: {name} by partition"
            yield Chart(title, "partition", name, _series(points), "names", percent=False)


def _against_k(board: Board) -> Iterator[Chart]:
    recalls = [own for own in board.columns[1:] if own.metric.name == "retrieval_recall"]
    for own in board.columns[:1] + recalls:
        points: Points = defaultdict(dict)
        for system, standing in own.standings.items():
            if k := _depth(system):
                points[str(system.name.without("k"))][k] = standing.score
        if any(len(curve) > 1 for curve in points.values()):
            title, x_label = f"{board.title}: {own.metric} against k", "k, the passages retrieved"
            yield Chart(title, x_label, str(own.metric), _series(points), "log", own.is_share)


def _depth(system: System) -> int | None:
    k = dict(system.name.settings).get("k", str(system.runs[0].config.get("k")))
    return int(k) if k.isdecimal() else None


def _curves(board: Board) -> Iterator[Chart]:
    for pattern, title, x_label, x_kind in _CURVES:
        curves: dict[tuple[str, str], dict[int, Column]] = defaultdict(dict)
        for own in board.columns:
            if match := pattern.fullmatch(own.metric.name):
                curves[match[1], own.metric.filter][int(match[2])] = own
        order = [own.metric.name for own in board.columns]
        # The headline metric's curve first.
        ranked = sorted(curves, key=lambda key: order.index(key[0]) if key[0] in order else 0)
        for key in [key for key in ranked if len(curves[key]) > 1][:_MAX_CURVES]:
            points: Points = defaultdict(dict)
            for x, own in curves[key].items():
                for system, standing in own.standings.items():
                    points[str(system.name)][x] = standing.score
            is_share = all(own.is_share for own in curves[key].values())
            heading, y_label = f"{board.title}: {title.format(key[0])}", key[0].replace("@", "@k")
            yield Chart(heading, x_label, y_label, _series(points), x_kind, is_share)


def _series(points: Points) -> list[Series]:
    return [Series(name, points[name]) for name in sorted(points)]
