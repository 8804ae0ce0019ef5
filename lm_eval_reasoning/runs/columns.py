"""Tables for a terminal."""

from collections.abc import Iterable, Sequence


def aligned(rows: Iterable[Sequence[str]]) -> list[str]:
    """The first row is the header. A column with nothing under it is left out."""
    columns = [column for column in zip(*rows, strict=True) if any(column[1:])]
    widths = [max(map(len, column)) for column in columns]
    return [
        "  ".join(map(str.ljust, row, widths, strict=True)).rstrip()
        for row in zip(*columns, strict=True)
    ]
