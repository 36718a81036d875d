"""Lines and tables of text."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

STATUS_STYLES = {
    "pass": "green",
    "warn": "yellow",
    "fail": "red",
    "incomplete": "magenta",
    "skipped": "dim",
    "info": "dim",
}


class Line(NamedTuple):
    text: str = ""
    style: str = ""


def table(rows: Sequence[Sequence[str]], right: Iterable[int] = (), gap: int = 2) -> list[str]:
    """Rows in columns; those numbered in `right` are aligned to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    sides = [">" if column in right else "<" for column in range(len(widths))]
    cells = (zip(row, sides, widths, strict=True) for row in rows)
    return [
        (" " * gap).join(f"{cell:{side}{width}}" for cell, side, width in row).rstrip()
        for row in cells
    ]


def status_table(
    headings: Sequence[str], rows: Sequence[Sequence[str]], right: Iterable[int] = ()
) -> Iterator[Line]:
    """A table whose second column is a status. Rows that did not pass take its colour."""
    heading, *lines = table([headings, *rows], right)
    yield Line(heading, "bold")
    for row, line in zip(rows, lines, strict=True):
        yield Line(line, "" if row[1] == "pass" else STATUS_STYLES[row[1]])
