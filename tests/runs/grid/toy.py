"""Cells that load no harness. A cell's label is a program, whose `found` is its result."""

import json
import os
import subprocess
import time
from pathlib import Path

from lm_eval_reasoning.runs.grid.folders import publishing
from lm_eval_reasoning.runs.grid.manifest import Manifest, write_manifest
from lm_eval_reasoning.runs.grid.spec import Resources, Settings
from lm_eval_reasoning.runs.grid.work import Cell, Context, Harness, Job


class Session:
    def __init__(self, output):
        self._output = output

    def count_shards(self, cell, size):
        return 1

    def evaluate(self, cell):
        with Path("begun").open("a") as begun:
            print(cell.folder, file=begun)
        names = {"os": os, "subprocess": subprocess, "time": time, "Path": Path, "found": None}
        exec(cell.label, names)
        with publishing(self._output, cell.folder) as scratch:
            (scratch / "results_.json").write_text(json.dumps({"found": names["found"]}, indent=1))


def job(programs, **resources):
    unit = {"name": "", "yamls": [], "definition": "", "watched": [], "sources": [], "reads": []}
    rest = {
        "unit": unit,
        "settings": Settings(),
        "seed": None,
        "store": "",
        "inputs": [],
        "stamp": "",
    }
    cells = [Cell(label=program, folder=name, **rest) for name, program in programs.items()]
    return Job(name="toy", key="k", resources=Resources(**resources), training=None, cells=cells)


def run(execute, *jobs, keys=()):
    """Each cell's result, or why it failed."""
    output, ended = Path("out").absolute(), {}
    write_manifest(output, Manifest(cells=[]))

    def report(cell, error):
        results = output / cell.folder / "results_.json"
        ended[cell.folder] = error or json.loads(results.read_text())["found"]

    execute(
        list(jobs), Context(Harness(Session, (), output, None, None), output, keys=keys), report
    )
    return ended
