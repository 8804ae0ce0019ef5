"""The figures of `blame`: score against k, and recall against k."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lm_eval_reasoning.files import atomic_path
from lm_eval_reasoning.runs.blame.log import ALL_GOLD, SINGLE, Condition
from lm_eval_reasoning.runs.charts import Chart, Series, draw
from lm_eval_reasoning.scorers.intervals import Interval

_X_LABEL = "k, the number of facts given"


def title(numbers: Mapping[str, Any]) -> str:
    """`numbers` is what blame.json holds."""
    run, config = numbers["run"], numbers["run"]["config"]
    options = run["task_config"]["metadata"]["options"]
    origin = " (sample)" if options["data"] == "sample" else ""
    origin = " (own data)" if options["data_file"] else origin
    names = config["model_args"] or {}
    reader = names.get("pretrained") or names.get("model") or config["model"]
    return (
        f"{reader} with {config.get('retriever', 'its retriever')}\n"
        f"{run['task']}{origin}, {numbers['rows']:,} rows, {run['gold']} gold facts"
    )


def charts(numbers: Mapping[str, Any], metric: str) -> dict[str, Chart]:
    """The bars are 95% intervals of the means."""
    scores = {name: Interval(**own) for name, own in numbers["metrics"][metric]["scores"].items()}
    recall = {int(k): Interval(**own) for k, own in numbers["recall"].items()}
    curves = [
        Series("best k gold facts", {k: scores[Condition("gold", k).name] for k in recall}),
        Series("k retrieved facts", {k: scores[Condition("retrieved", k).name] for k in recall}),
    ]
    named = {"all gold facts": ALL_GOLD.name, "single fact": SINGLE.name}
    levels = {label: scores[name].value for label, name in named.items() if name in scores}
    accuracy = numbers["retrieval_accuracy"]
    at_gold = {"at the number of gold facts": accuracy["value"]} if accuracy else {}
    at_k = [Series("at k", recall)]
    return {
        "scores": Chart(title(numbers), _X_LABEL, metric, curves, levels=levels),
        "recall": Chart(title(numbers), _X_LABEL, "recall of gold facts", at_k, levels=at_gold),
    }


def save_figures(numbers: Mapping[str, Any], metric: str, folder: Path) -> None:
    for name, chart in charts(numbers, metric).items():
        figure = draw(chart)
        for kind in ("png", "pdf"):
            with atomic_path(folder / f"{name}.{kind}") as scratch:
                figure.savefig(scratch, format=kind, dpi=130)
