"""How a program of ours starts and ends. Exit 1 drains a node, so only a verdict may give it."""

import io
import math
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn, TextIO

from nodeproof.cli import signals
from nodeproof.model.errors import UsageError, describe_bug
from nodeproof.model.streams import Patience, PatientWriter
from nodeproof.model.text import printable

BAD_USAGE, INCOMPLETE = 2, 3
LEGACY_PREFIX = "ERROR:"


def abandon(stream: TextIO) -> None:
    """Or Python would try to flush it again on exit, and change the exit code."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def complain(message: object, prefix: str = "nodeproof:") -> None:
    """One line, with nothing in it that a terminal would obey."""
    if sys.stderr is None:
        return
    try:
        print(prefix, printable(" ".join(str(message).split())), file=sys.stderr, flush=True)
    except OSError:
        abandon(sys.stderr)


def own_up(error: Exception, prefix: str = "nodeproof:") -> int:
    """A bug or a broken installation says nothing about the node."""
    complain(f"no verdict: nodeproof itself {describe_bug(error)}", prefix)
    return INCOMPLETE


@contextmanager
def guarded(prefix: str = "nodeproof:") -> Iterator[None]:
    """Ends the program on any error, with at most one line and never with exit 1."""
    try:
        yield
    except UsageError as error:
        complain(error, prefix)
        sys.exit(BAD_USAGE)
    except KeyboardInterrupt:
        sys.exit(INCOMPLETE)
    except Exception as error:
        sys.exit(own_up(error, prefix))


def _ended_by_signals(stream: TextIO) -> TextIO:
    """The wait has no other limit, since the reader may be a person with a pager."""
    writer = PatientWriter(stream.fileno(), Patience(math.inf, signals.any_caught))
    return io.TextIOWrapper(
        io.BufferedWriter(writer), stream.encoding, "backslashreplace", line_buffering=True
    )


def run_program(run: Callable[[], int], prefix: str = "nodeproof:") -> NoReturn:
    signals.hold()
    # A daemon may start us with these closed, and a worker's pipe would then take their numbers.
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, "r+", errors="ignore"))  # noqa: PTH123, SIM115
        elif name != "stdin" and getattr(sys, name) is getattr(sys, f"__{name}__"):
            setattr(sys, name, _ended_by_signals(getattr(sys, name)))
    try:
        with guarded(prefix):
            try:
                code = run()
            finally:
                signals.hold()
    finally:
        signals.ignore()
    sys.exit(INCOMPLETE if signals.any_unanswered() else code)
