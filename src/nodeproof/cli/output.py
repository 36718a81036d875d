"""Where results go. A path is tried before any testing starts, so that no run is wasted."""

import errno
import os
import platform
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nodeproof.model.errors import UsageError
from nodeproof.model.files import write_atomically


@contextmanager
def writing_to_stdout() -> Iterator[None]:
    """A reader that has left, such as `head`, changes nothing about the verdict."""
    try:
        yield
        sys.stdout.flush()
    except OSError as error:
        # Or Python would try again on exit, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if error.errno != errno.EPIPE:
            raise UsageError(f"cannot write to stdout: {error.strerror}") from None


class Destination:
    def __init__(self, text: str, flag: str) -> None:
        self._label = f"{flag} {text!r}"
        self.is_stdout = text in ("-", "/dev/stdout")
        self.is_plain_file = False
        if self.is_stdout:
            return
        host = platform.node().replace("/", "_")
        self._path = Path(os.path.expanduser(text.replace("{host}", host)))  # noqa: PTH111
        with self._explained():
            if not text or text.endswith("/") or self._path.is_dir():
                raise UsageError(f"{self._label} must name a file, not a folder")
            if self._path.exists() and not os.access(self._path, os.W_OK):
                raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
            # A pipe or a device must be written to, never replaced.
            self.is_plain_file = self._path.is_file() or not self._path.exists()
            if self.is_plain_file:
                self._path = self._path.resolve()
                if "{host}" in text:
                    self._path.parent.mkdir(parents=True, exist_ok=True)
                with tempfile.TemporaryFile(dir=self._path.parent, buffering=0) as trial:
                    trial.write(b"\n")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            missing = isinstance(error, FileNotFoundError) and not self._path.parent.exists()
            cause = "its folder does not exist" if missing else error.strerror
            raise UsageError(f"{self._label} cannot be written: {cause}") from None

    def write(self, content: bytes) -> None:
        if self.is_stdout:
            with writing_to_stdout():
                sys.stdout.buffer.write(content)
            return
        with self._explained():
            if self.is_plain_file:
                write_atomically(self._path, content)
            else:
                self._path.write_bytes(content)
