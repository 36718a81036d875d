"""A path to write to. It is tried before any testing starts, so that no run is wasted."""

import errno
import fcntl
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from nodeproof.model.errors import UsageError
from nodeproof.model.files import write_atomically
from nodeproof.model.streams import Patience, write_to_descriptor, write_to_stream

_DESCRIPTOR = re.compile(r"/proc/[^/]+(/task/[0-9]+)?/fd/[0-9]{1,9}")
_OWN_DESCRIPTORS = ("/proc/self/fd", "/proc/thread-self/fd")


def _descriptor_behind(path: Path) -> Path | None:
    """As /dev/stderr leads to /proc/PID/fd/2. `resolve` would go on to the file behind that."""
    path = path.parent.resolve() / path.name
    if _DESCRIPTOR.fullmatch(str(path)):
        return path
    return _descriptor_behind(path.parent / path.readlink()) if path.is_symlink() else None


class OutputFile:
    """Only a plain file is replaced. A pipe, a device or an open descriptor is written to."""

    def __init__(self, path: str, label: str, patience: Patience, with_folder: bool = False):
        self.path, self.label, self._patience = Path(path), label, patience
        self.descriptor: int | None = None
        self.is_plain_file = False
        self._written: bytes | None = None
        with self.explained():
            if with_folder:
                self.path.parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileNotFoundError):
                self.path.stat()  # `exists` would take a loop of links for a missing file.
            if not path or path.endswith("/") or self.path.is_dir():
                raise UsageError(f"{label} must name a file, not a folder")
            self._try()

    def _try(self) -> None:
        behind = _descriptor_behind(self.path)
        if behind and str(behind.parent) in map(os.path.realpath, _OWN_DESCRIPTORS):
            self.descriptor = int(behind.name)
            if fcntl.fcntl(self.descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY:
                raise OSError(errno.EBADF, "it is open only for reading")
        elif (behind or self.path.exists()) and not os.access(self.path, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        elif not behind and (self.path.is_file() or not self.path.exists()):
            self.is_plain_file, self.path = True, self.path.resolve()
            with tempfile.TemporaryFile(dir=self.path.parent, buffering=0) as trial:
                trial.write(b"\n")

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            missing = isinstance(error, FileNotFoundError) and not self.path.parent.exists()
            cause = "its folder does not exist" if missing else error.strerror
            raise UsageError(f"{self.label} cannot be written: {cause}") from None

    def is_as_written(self) -> bool:
        """Whether the file holds what we last wrote to it."""
        try:
            return self._written is not None and self.path.read_bytes() == self._written
        except OSError:
            return False

    def write(self, content: bytes) -> None:
        with self.explained():
            if self.is_plain_file:
                write_atomically(self.path, content)
                self._written = content
            elif self.descriptor is not None:
                write_to_descriptor(self.descriptor, content, self._patience)
            else:
                write_to_stream(self.path, content, self._patience)
