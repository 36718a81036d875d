"""Pipes, terminals and devices, whose other end may never come."""

import errno
import io
import os
import select
import stat
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

DEFAULT_TIMEOUT_S = 60.0
_STEP_S = 0.05
_PIPE_BYTES = 2**16
# After a signal, a reader that is at work should still get the report.
_GRACE_S = 1.0


def _is_ready(descriptor: int, event: int, wait_s: float = _STEP_S) -> bool:
    poller = select.poll()
    poller.register(descriptor, event)
    return bool(poller.poll(1000 * wait_s))


@dataclass
class Patience:
    """How long a writer waits for a reader that takes nothing."""

    timeout_s: float = DEFAULT_TIMEOUT_S
    is_hurried: Callable[[], bool] = lambda: False
    _hurried_s: float = 0.0

    def wait_until(self, is_done: Callable[[float], bool]) -> None:
        """`is_done` waits for at most the time that it is given."""
        waited_s = step_s = 0.0
        while not is_done(step_s):
            # In steps and not by the clock, since a job may be suspended.
            waited_s += step_s
            if self.is_hurried():
                self._hurried_s += step_s
            if self._hurried_s >= _GRACE_S:
                raise TimeoutError(errno.ETIMEDOUT, "a signal came while nobody was reading it")
            if waited_s >= self.timeout_s:
                cause = f"nobody read it for {self.timeout_s:g} s (--timeout)"
                raise TimeoutError(errno.ETIMEDOUT, cause)
            step_s = _STEP_S


class PatientWriter(io.FileIO):
    """Never blocks in the kernel, where Python would go back to waiting after each signal."""

    def __init__(self, descriptor: int, patience: Patience) -> None:
        super().__init__(descriptor, "w", closefd=False)
        self._patience = patience
        self._is_regular = stat.S_ISREG(os.fstat(descriptor).st_mode)

    def write(self, content: Any, /) -> int:
        if self._is_regular:
            return super().write(content)
        while True:
            self._patience.wait_until(partial(_is_ready, self.fileno(), select.POLLOUT))
            # A pipe that is ready has room for this much. Another writer may take it first.
            if (count := super().write(content[: select.PIPE_BUF])) is not None:
                return count


def write_to_descriptor(descriptor: int, content: bytes, patience: Patience) -> None:
    with PatientWriter(descriptor, patience) as writer:
        rest = memoryview(content)
        while rest:
            rest = rest[writer.write(rest) :]


def write_to_stream(path: Path, content: bytes, patience: Patience) -> None:
    """To a named pipe, a device, or a file that another process holds open."""
    opened: list[int] = []

    def has_opened(wait_s: float) -> bool:
        time.sleep(wait_s)
        try:
            opened.append(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_NONBLOCK | os.O_NOCTTY))
        except OSError as error:
            has_no_reader = error.errno == errno.ENXIO and path.is_fifo()
            if not has_no_reader:
                raise
        return bool(opened)

    patience.wait_until(has_opened)
    try:
        write_to_descriptor(opened[0], content, patience)
    finally:
        os.close(opened[0])


class TimedReader:
    """Reads a pipe or a device until the time is up, and then acts as if it had ended."""

    def __init__(self, stream: io.BufferedIOBase, timeout_s: float) -> None:
        self._stream, self._deadline = stream, time.monotonic() + timeout_s
        self._is_finite = _is_finite(stream)
        self._unread, self._has_ended = bytearray(), False
        self.timed_out = False
        self.timeout_cause = f"it did not end within {timeout_s:g} s (--timeout)"

    def read(self, size: int, /) -> bytes:
        if self._is_finite:
            return self._stream.read(size)
        while len(self._unread) < size and not self._has_ended:
            if time.monotonic() > self._deadline:
                self.timed_out = self._has_ended = True
            elif _is_ready(self._stream.fileno(), select.POLLIN):
                piece = self._stream.read1(_PIPE_BYTES)
                self._unread += piece
                self._has_ended = not piece
        taken = bytes(self._unread[:size])
        del self._unread[:size]
        return taken


def _is_finite(stream: io.BufferedIOBase) -> bool:
    try:
        status = os.fstat(stream.fileno())
    except io.UnsupportedOperation:  # A caller has put a stream in memory in the place of stdin.
        return True
    # /proc/kmsg has no end, and claims to be an empty regular file.
    return stat.S_ISREG(status.st_mode) and status.st_size > 0


def open_at_once(path: str) -> io.BufferedReader:
    """A plain `open` waits until a named pipe has a writer."""

    def opener(name: str, flags: int) -> int:
        descriptor = os.open(name, flags | os.O_NONBLOCK)
        os.set_blocking(descriptor, True)
        return descriptor

    return open(path, "rb", opener=opener)


def read_whole(path: str, most_bytes: int, timeout_s: float) -> bytes:
    """One byte more than `most_bytes` shows that the file is longer."""
    with open_at_once(path) as file:
        reader = TimedReader(file, timeout_s)
        content = reader.read(most_bytes + 1)
    if reader.timed_out:
        raise TimeoutError(errno.ETIMEDOUT, reader.timeout_cause)
    return content
