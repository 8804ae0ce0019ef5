"""The figures of `blame`: score against k, and recall against k."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from lm_eval_reasoning.files import atomic_path
from lm_eval_reasoning.runs.blame_log import ALL_GOLD, SINGLE, Condition
from lm_eval_reasoning.runs.blame_losses import Blame
from lm_eval_reasoning.scorers.paired import Interval

# Okabe and Ito's colours, which readers with colour blindness can tell apart.
_BLUE, _ORANGE, _GREEN, _GREY = "#0072B2", "#D55E00", "#009E73", "#555555"


def draw_figures(blame: Blame, metric: str, title: str, folder: Path) -> None:
    """Each figure as PNG and PDF. The bars are 95% intervals of the means."""
    scores = _axes(blame.ks, metric, title)
    levels = [(SINGLE, "single fact", _GREEN, "--"), (ALL_GOLD, "all gold facts", _GREY, ":")]
    for condition, label, colour, dashes in levels:
        if condition in blame.records:
            level = blame.score(condition, metric).value
            scores.axhline(100 * level, label=label, color=colour, linestyle=dashes)
    gold = [blame.score(Condition("gold", k), metric) for k in blame.ks]
    retrieved = [blame.score(Condition("retrieved", k), metric) for k in blame.ks]
    # Side by side, so that the bars do not hide each other.
    _curve(scores, [k / 1.012 for k in blame.ks], gold, "best k gold facts", _BLUE, "s")
    _curve(scores, [k * 1.012 for k in blame.ks], retrieved, "k retrieved facts", _ORANGE, "o")
    # With few rows an interval reaches past what a score can be.
    low, high = scores.get_ylim()
    scores.set_ylim(max(low, -3), min(high, 103))
    _save(scores, folder / "scores")

    recall = _axes(blame.ks, "recall of gold facts", title)
    _curve(recall, blame.ks, list(map(blame.recall, blame.ks)), "at k", _ORANGE, "o")
    if accuracy := blame.retrieval_accuracy():
        label = "at the number of gold facts"
        recall.axhline(100 * accuracy.value, label=label, color=_GREY, linestyle=":")
    recall.set_ylim(0, 103)
    _save(recall, folder / "recall")


def _axes(ks: Sequence[int], measure: str, title: str) -> Any:
    axes = Figure(figsize=(6.4, 4.2), layout="constrained").subplots()
    axes.set(xscale="log", xlabel="k, the number of facts given", ylabel=f"{measure} (%)")
    axes.set_xticks(ks, list(map(str, ks)))
    axes.set_xticks([], minor=True)
    axes.set_title(title, fontsize="medium", parse_math=False, wrap=True)
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _curve(
    axes: Any, xs: Sequence[float], points: list[Interval], label: str, colour: str, marker: str
) -> None:
    margins = [0 if high is None else 100 * (high - value) for value, _, high in points]
    values = [100 * point.value for point in points]
    axes.errorbar(xs, values, margins, label=label, color=colour, marker=marker, elinewidth=0.8)


def _save(axes: Any, stem: Path) -> None:
    axes.figure.legend(loc="outside lower center", ncols=4, frameon=False, fontsize="small")
    for kind in ("png", "pdf"):
        with atomic_path(stem.with_suffix(f".{kind}")) as scratch:
            axes.figure.savefig(scratch, format=kind, dpi=130)
