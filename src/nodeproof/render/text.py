"""Lines for a terminal or a log. Whatever a name holds, it stays text."""

import shutil
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TextIO

from nodeproof.model.text import printable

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


def show(lines: Iterable[Line], stream: TextIO) -> None:
    """Wraps and colours on a terminal only, so that a log keeps each finding on one line."""
    from rich.console import Console  # Workers load the checks' views, and print nothing.
    from rich.text import Text

    console = Console(file=stream, highlight=False, soft_wrap=True)
    for text, style in lines:
        pieces = [printable(text)]
        if stream.isatty():
            indent = " " * (len(text) - len(text.lstrip()) + 2)
            width = max(40, shutil.get_terminal_size().columns)
            wrapper = textwrap.TextWrapper(width, subsequent_indent=indent, break_on_hyphens=False)
            pieces = wrapper.wrap(pieces[0]) or [""]
        with console.capture() as capture:
            console.print(Text("\n".join(pieces), style))
        stream.write(capture.get())
