"""Prints lines to a terminal or a log. Whatever a name holds, it stays text."""

import shutil
import textwrap
from collections.abc import Iterable
from typing import TextIO

from rich.console import Console
from rich.text import Text

from nodeproof.model.text import printable
from nodeproof.render.text import Line


def show(lines: Iterable[Line], stream: TextIO) -> None:
    """Wraps and colours on a terminal only, so that a log keeps each finding on one line."""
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
