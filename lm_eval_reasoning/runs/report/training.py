"""Training curves: a chart for the loss and for each dev score, with a line for each training."""

import json
from collections import defaultdict

from lm_eval_reasoning.runs.charts import Chart, Series
from lm_eval_reasoning.runs.report.discovery import UNREADABLE, Folder
from lm_eval_reasoning.runs.report.results import is_number
from lm_eval_reasoning.runs.report.systems import cell_label
from lm_eval_reasoning.scorers.intervals import Interval


def training_charts(folder: Folder) -> list[Chart]:
    lines: dict[str, list[Series]] = defaultdict(list)
    for path, cell in folder.curves.items():
        name = cell_label(cell) if cell else folder.name(path.parent)
        points: dict[str, dict[int, Interval]] = defaultdict(dict)
        try:
            for row in map(json.loads, filter(bytes.strip, path.read_bytes().splitlines())):
                for measure, value in row.items():
                    if (measure == "loss" or measure.startswith("dev_")) and is_number(value):
                        points[measure][int(row["step"])] = Interval(value)
        except UNREADABLE as error:
            folder.skip_unreadable(path, error)
            continue
        for measure, own in points.items():
            lines[measure].append(Series(name, own))
    order = sorted(lines, key=lambda measure: (measure != "loss", measure != "dev_f1", measure))
    return [Chart(f"Training: {m}", "step", m, lines[m], "steps", percent=False) for m in order]
