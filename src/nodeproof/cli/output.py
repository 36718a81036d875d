"""Where results go. A path is tried before any testing starts, so that no run is wasted."""

import errno
import os
import platform
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from nodeproof.cli import signals
from nodeproof.cli.entry import BAD_USAGE, abandon, complain
from nodeproof.model.errors import UsageError
from nodeproof.model.files import write_atomically
from nodeproof.model.paths import parse_path
from nodeproof.model.report import EXIT_CODES


@contextmanager
def writing_to_stdout() -> Iterator[None]:
    """A reader that has left, such as `head`, changes nothing about the verdict."""
    try:
        yield
        sys.stdout.flush()
    except OSError as error:
        abandon(sys.stdout)
        if error.errno != errno.EPIPE:
            raise UsageError(f"cannot write to stdout: {error.strerror}") from None


class Destination:
    def __init__(self, text: str, flag: str) -> None:
        self.label = f"{flag} {text!r}"
        self.is_stdout = text in ("-", "/dev/stdout")
        self.is_plain_file = False
        if self.is_stdout:
            return
        host = platform.node().replace("/", "_")
        self.path = Path(parse_path(text.replace("{host}", host), flag))
        with self._explained():
            if not text or text.endswith("/") or self.path.is_dir():
                raise UsageError(f"{self.label} must name a file, not a folder")
            if "{host}" in text:
                self.path.parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileNotFoundError):
                self.path.stat()  # `exists` would take a loop of links for a missing file.
            if self.path.exists() and not os.access(self.path, os.W_OK):
                raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
            # A pipe or a device must be written to, never replaced.
            self.is_plain_file = self.path.is_file() or not self.path.exists()
            if self.is_plain_file:
                self.path = self.path.resolve()
                with tempfile.TemporaryFile(dir=self.path.parent, buffering=0) as trial:
                    trial.write(b"\n")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            missing = isinstance(error, FileNotFoundError) and not self.path.parent.exists()
            cause = "its folder does not exist" if missing else error.strerror
            raise UsageError(f"{self.label} cannot be written: {cause}") from None

    def write(self, content: bytes) -> None:
        if self.is_stdout:
            with writing_to_stdout():
                sys.stdout.buffer.write(content)
            return
        with self._explained():
            if self.is_plain_file:
                write_atomically(self.path, content)
            else:
                self.path.write_bytes(content)


def destination(text: str | None, flag: str) -> Destination | None:
    return None if text is None else Destination(text, flag)


def deliver(outputs: Iterable[Callable[[], None]], exit_code: int) -> int:
    """If one output fails the others still have the result, and a fault is never hidden."""
    signals.hold()
    for output in outputs:
        try:
            output()
        except UsageError as error:
            complain(error)
            exit_code = exit_code if exit_code == EXIT_CODES["fail"] else BAD_USAGE
    return exit_code


def refuse_clashes(outputs: dict[str, Destination | None], reads: Iterable[str]) -> None:
    """No output, by its flag, may replace a file that is being read, or another output."""
    chosen = {flag: one for flag, one in outputs.items() if one}
    paths = (os.path.expanduser(name) for name in reads if chosen)  # noqa: PTH111
    present = filter(os.path.exists, paths)
    taken = dict.fromkeys(map(os.path.realpath, present), "the file that is being read")
    for flag, one in chosen.items():
        if one.is_stdout or one.is_plain_file:
            place = "-" if one.is_stdout else str(one.path)
            if place in taken:
                raise UsageError(f"{one.label} would overwrite {taken[place]}")
            taken[place] = f"the output of {flag}"
