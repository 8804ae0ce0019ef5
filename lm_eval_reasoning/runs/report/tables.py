"""The leaderboards as Markdown, LaTeX and CSV. A name from a results file stays text in each."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from more_itertools import chunked

from lm_eval_reasoning.runs.report.boards import Board
from lm_eval_reasoning.runs.report.contents import Report, limits, number, unit
from lm_eval_reasoning.runs.report.standings import Column, Standing
from lm_eval_reasoning.runs.report.systems import System, cell_label

LEGEND = (
    "In brackets: 95% intervals. After ±: the standard deviation over seeds. The leader is bold. "
    "† marks a score that is worse than the leader's in a paired test at 5%, with Holm's "
    "correction over all pairs of systems in its column. ‡ marks one that could not be tested."
)
_SIGNS = {"worse": "†", "untested": "‡"}
_LATEX_COLUMNS, _LATEX_FLOATS = 4, 12
_LATEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    # After the end of a row, these would be taken for its arguments.
    **{sign: f"{{{sign}}}" for sign in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "↑": r"$\uparrow$",
    "↓": r"$\downarrow$",
    "±": r"$\pm$",
    "†": r"$^\dagger$",
    "‡": r"$^\ddagger$",
}
# An underscore within a word is no emphasis, and brackets with no parenthesis are no link.
_MARKDOWN = re.compile(r"[\\`*<>|&~$#]|(?<![^\W_])_|_(?![^\W_])|(?<=\])[(\[:]|:(?=//)|(?<=www)\.")
_CSV_HEADER = (
    *("task", "marks", "system", "status", "metric", "filter", "higher_is_better", "value", "low"),
    *("high", "seeds", "seed_sd", "documents", "rank", "verdict", "difference", "difference_low"),
    *("difference_high", "test", "paired_documents", "p", "p_holm", "notes"),
)


class _Cell(NamedTuple):
    text: str
    bold: bool = False


class _Table(NamedTuple):
    title: str
    # The first is the header, and each begins with a name.
    rows: list[list[_Cell]]


def markdown(report: Report) -> str:
    def line(row: Sequence[_Cell]) -> str:
        return f"| {' | '.join(_styled(row, _as_markdown, '**{}**'))} |"

    blocks = [f"# Leaderboard\n\n{LEGEND}"]
    for title, (header, *rows) in _tables(report):
        rule = "|---" * len(header) + "|"
        blocks += [f"## {_as_markdown(title)}", "\n".join([line(header), rule, *map(line, rows)])]
    return "\n\n".join(blocks) + "\n"


def latex(report: Report) -> str:
    blocks = [r"% Needs \usepackage{booktabs,graphicx}."]
    for title, rows in _tables(report):
        for places in chunked(range(1, len(rows[0])), _LATEX_COLUMNS):
            parts = ([row[0], *(row[place] for place in places)] for row in rows)
            header, *body = (" & ".join(_styled(p, _as_latex, r"\textbf{{{}}}")) for p in parts)
            legend = f" {_as_latex(LEGEND)}" if len(blocks) == 1 else ""
            lines = [
                r"\begin{table}[htbp]",
                r"\centering\small",
                rf"\caption{{{_as_latex(title)}.{legend}}}",
                r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
                rf"\begin{{tabular}}{{{'l' * (1 + len(places))}}}",
                rf"\toprule {header} \\ \midrule",
                *(rf"{row} \\" for row in body),
                r"\bottomrule",
                r"\end{tabular}}",
                r"\end{table}",
            ]
            # LaTeX gives up when too many floats wait for a place.
            lines += [r"\clearpage"] * (len(blocks) % _LATEX_FLOATS == 0)
            blocks.append("\n".join(lines))
    return "\n\n".join(blocks) + "\n"


def comma_separated(report: Report) -> str:
    """A line for each score, unrounded, and one for each cell of a grid that has none."""
    text = io.StringIO()
    writer = csv.DictWriter(text, _CSV_HEADER)
    writer.writeheader()
    writer.writerows({k: _as_csv(v) for k, v in row.items()} for row in _records(report))
    return text.getvalue()


def _tables(report: Report) -> Iterator[_Table]:
    if len(boards := report.headlines) > 1:
        header = ["System", *(f"{board.title}: {_heading(board.columns[0])}" for board in boards)]
        rows = [
            [_Cell(str(name)), *(_score(s, b.columns[0]) for s, b in zip(own, boards, strict=True))]
            for name, own in report.overview.items()
        ]
        yield _Table("Overview", [list(map(_Cell, header)), *rows])
    for board in report.boards:
        header = ["System", *map(_heading, board.columns)]
        rows = [
            [_Cell(str(system.name)), *(_score(c.standings.get(system), c) for c in board.columns)]
            for system in board.systems
        ]
        if any(notes := [_notes(board, system) for system in board.systems]):
            header.append("Notes")
            rows = [[*row, _Cell(note)] for row, note in zip(rows, notes, strict=True)]
        yield _Table(board.title, [list(map(_Cell, header)), *rows])
    if report.folder.unfinished:
        texts = [["System", "Task", "Status"]] + [
            [cell_label(cell), cell.task, cell.status] for cell in report.folder.unfinished
        ]
        yield _Table("Cells with no result", [[_Cell(text) for text in row] for row in texts])


def _notes(board: Board, system: System) -> str:
    seeds = [f"{len(system.runs)} seeds"] * (len(system.runs) > 1)
    return ", ".join(seeds + board.caveats(system))


def _heading(column: Column) -> str:
    return f"{column.metric} {unit(column)}".strip()


def _score(standing: Standing | None, column: Column) -> _Cell:
    if standing is None:
        return _Cell("")
    value = number(standing.score.value, column.is_share) + _SIGNS.get(standing.verdict or "", "")
    spread = "" if standing.spread is None else f"± {number(standing.spread, column.is_share)}"
    parts = [value, spread, limits(standing.score, column.is_share)]
    return _Cell(" ".join(filter(None, parts)), bold=standing.rank == 1)


def _records(report: Report) -> Iterator[dict[str, Any]]:
    for board in report.boards:
        for system in board.systems:
            about = {"task": board.task, "marks": ", ".join(board.marks), "status": "done"}
            about |= {"system": str(system.name), "notes": ", ".join(board.caveats(system))}
            for column in board.columns:
                if standing := column.standings.get(system):
                    yield about | {"documents": board.documents} | _numbers(standing, column)
    for cell in report.folder.unfinished:
        about = {"task": cell.task, "system": cell_label(cell), "status": cell.status}
        yield about | {"notes": cell.error}


def _numbers(standing: Standing, column: Column) -> dict[str, Any]:
    numbers = {
        "metric": column.metric.name,
        "filter": column.metric.filter,
        "higher_is_better": column.higher_is_better,
        **standing.score._asdict(),
        "seeds": len(standing.by_seed),
        "seed_sd": standing.spread,
        "rank": standing.rank,
        "verdict": standing.verdict,
    }
    if test := standing.comparison:
        names = ("difference", "difference_low", "difference_high")
        numbers |= dict(zip(names, test.difference, strict=True))
        numbers |= {"test": test.test, "paired_documents": test.documents}
        numbers |= {"p": test.p, "p_holm": standing.adjusted_p}
    return numbers


def _styled(row: Sequence[_Cell], escape: Callable[[str], str], bold: str) -> list[str]:
    return [bold.format(escape(cell.text)) if cell.bold else escape(cell.text) for cell in row]


def one_line(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def _as_markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", one_line(text))


def _as_latex(text: str) -> str:
    return one_line(text).translate(str.maketrans(_LATEX))


def _as_csv(value: Any) -> Any:
    """A spreadsheet would run a cell that begins like a formula, also after a semicolon."""
    if not isinstance(value, str):
        return value
    return re.sub(r"(^|;)(?=[\s\"]*[=+\-@])", r"\1'", one_line(value))
