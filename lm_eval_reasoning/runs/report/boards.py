"""The leaderboards: one for each set of a task's runs that may be ranked together."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from lm_eval_reasoning.runs.report.comparable import partition
from lm_eval_reasoning.runs.report.discovery import Folder, Note
from lm_eval_reasoning.runs.report.results import Run, prominence
from lm_eval_reasoning.runs.report.standings import Column, column
from lm_eval_reasoning.runs.report.systems import Name, System, gather


@dataclass(eq=False)
class Board:
    task: str
    # What sets these runs apart: the sample, a limit, another version or other data.
    marks: list[str]
    # Best first, by the first column.
    systems: list[System]
    columns: list[Column]
    # It belongs to a group that has a score of its own.
    is_member: bool

    @property
    def title(self) -> str:
        return f"{self.task} ({', '.join(self.marks)})" if self.marks else self.task

    @property
    def first_run(self) -> Run:
        return self.systems[0].runs[0]

    @property
    def documents(self) -> int | None:
        sizes = [task.size for task in self.first_run.tasks]
        return None if None in sizes else sum(filter(None, sizes))

    def caveats(self, system: System) -> list[str]:
        """What a reader of this system's scores must know, summed over its seeds."""
        counts: Counter[str] = Counter()
        for run in system.runs:
            for task in run.tasks:
                counts.update(task.counts)
        flags = {
            "not scored": not any(run.scores for run in system.runs),
            "rescored": any("rescored" in run.saved for run in system.runs),
            "no sample log": not all(task.rows for run in system.runs for task in run.tasks),
        }
        named = [f"{name} {count:,}" for name, count in counts.items()]
        return [*(flag for flag, holds in flags.items() if holds), *named]


def boards_of(task: str, folder: Folder, names: Mapping[Run, Name]) -> list[Board]:
    members = {member for run in folder.runs for member in run.members}
    boards = []
    for runs, marks in partition([run for run in folder.runs if run.task == task]):
        systems, repeats = gather(runs, names)
        for run in repeats:
            text = f"Skipped for {task}: another file has the same settings, seed and scores."
            folder.notes.append(Note(folder.name(run.path), text))
        columns = _columns(systems)
        if columns:
            systems.sort(key=lambda system: _place(columns[0], system))
        boards.append(Board(task, marks, systems, columns, members.issuperset(runs)))
    return boards


def _columns(systems: Sequence[System]) -> list[Column]:
    """The headline metric first, and breakdowns such as `consistency_paraphrase` last."""
    metrics = dict.fromkeys(m for system in systems for run in system.runs for m in run.scores)
    columns = [column(metric, systems) for metric in metrics]

    def claim(own: Column) -> tuple[int, ...]:
        return prominence(systems[0].runs[0], own.metric, own.higher_is_better, len(own.standings))

    headline = max(columns, key=claim, default=None)
    stems = tuple(f"{metric.name}{mark}" for metric in metrics for mark in "_@")

    def order(own: Column) -> tuple[bool, ...]:
        return own is not headline, own.metric.name.startswith(stems), not own.higher_is_better

    return sorted(columns, key=order)


def _place(headline: Column, system: System) -> tuple[bool, int]:
    standing = headline.standings.get(system)
    return standing is None, (standing and standing.rank) or 0
