"""Charts of estimates with their intervals, for `blame` and `report`."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from lm_eval_reasoning.scorers.intervals import Interval

# After Okabe and Ito's colours, which readers with colour blindness can tell apart. These show on
# white and on near black.
_COLOURS = ("#1f83c9", "#D55E00", "#009E73", "#CC79A7", "#d99a00", "#56B4E9", "#8a8a8a")
_MARKERS = "os^Dv"
_DASHES = ("-", "--", "-.")
# Every text and line that is not data has this colour, so that a dark page can swap it.
INK = "#24292f"


class Series(NamedTuple):
    name: str
    # By x, which is a name where the chart's `x_kind` is "names".
    points: dict[Any, Interval]


@dataclass
class Chart:
    title: str
    x_label: str
    y_label: str
    series: list[Series]
    x_kind: Literal["log", "whole", "steps", "names"] = "log"
    percent: bool = True
    # Horizontal lines, by name.
    levels: dict[str, float] = field(default_factory=dict)


def draw(chart: Chart) -> Figure:
    names = [*(series.name for series in chart.series), *chart.levels]
    columns = max(1, min(4, 84 // (max(map(len, names)) + 8)))
    height = 3.6 + 0.2 * -(-len(names) // columns)
    figure = Figure(figsize=(6.4, height), layout="constrained")
    axes, scale = figure.subplots(), 100 if chart.percent else 1
    xs = list(dict.fromkeys(x for series in chart.series for x in series.points))
    handles = [_plot(axes, chart, place, xs, scale) for place in range(len(chart.series))]
    for level, dashes in zip(chart.levels.values(), (":", "--"), strict=False):
        handles.append(axes.axhline(scale * level, color=INK, linestyle=dashes, linewidth=1))
    _x_axis(axes, chart, xs)
    text: dict[str, Any] = {"color": INK, "parse_math": False}
    axes.set_xlabel(chart.x_label, **text)
    axes.set_ylabel(chart.y_label + " (%)" * chart.percent, **text)
    lines = (textwrap.fill(line, 76) for line in chart.title.splitlines())
    axes.set_title("\n".join(lines), fontsize="medium", **text)
    axes.grid(color=INK, alpha=0.12)
    axes.tick_params(colors=INK)
    axes.spines[:].set_color(INK)
    axes.spines[["top", "right"]].set_visible(False)
    legend = figure.legend(
        handles,
        [textwrap.fill(name, 90) for name in names],
        loc="outside lower center",
        ncols=columns,
        frameon=False,
        fontsize="small",
    )
    for label in legend.get_texts():
        label.set(**text)
    return figure


def _plot(axes: Any, chart: Chart, place: int, all_xs: Sequence[Any], scale: int) -> Any:
    points = chart.series[place].points
    # Side by side, so that the bars do not hide each other.
    shift = (place - (len(chart.series) - 1) / 2) / max(len(chart.series), 4)
    own = list(points) if chart.x_kind == "names" else sorted(points)
    match chart.x_kind:
        case "names":
            xs = [all_xs.index(x) + 0.6 * shift for x in own]
        case "log":
            xs = [x * (max(all_xs) / min(all_xs)) ** (0.04 * shift) for x in own]
        case "whole":
            xs = [x + 0.15 * shift for x in own]
        case "steps":
            xs = own
    found = [points[x] for x in own]
    below = [0 if low is None else scale * (value - low) for value, low, _ in found]
    above = [0 if high is None else scale * (high - value) for value, _, high in found]
    return axes.errorbar(
        xs,
        [scale * point.value for point in found],
        [below, above] if any(below + above) else None,
        color=_COLOURS[place % len(_COLOURS)],
        marker=_MARKERS[place % len(_MARKERS)] if len(xs) <= 30 else None,
        markersize=5,
        linestyle="none" if chart.x_kind == "names" else _DASHES[place // len(_COLOURS) % 3],
        elinewidth=0.8,
    )


def _x_axis(axes: Any, chart: Chart, xs: Sequence[Any]) -> None:
    if chart.x_kind == "names":
        axes.set_xticks(range(len(xs)), xs, parse_math=False)
        axes.set_xlim(-0.5, len(xs) - 0.5)
    elif chart.x_kind == "steps":
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    else:
        axes.set_xscale("log" if chart.x_kind == "log" else "linear")
        axes.set_xticks(xs, list(map(str, xs)))
        axes.set_xticks([], minor=True)
