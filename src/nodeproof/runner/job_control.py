"""Ctrl-Z. The terminal stops only the parent, since each worker has a session of its own."""

import os
import signal
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from nodeproof.system.files import read_text


def _workers() -> list[int]:
    """With any launcher and ranks. A caller's own child processes are left alone."""
    children = defaultdict(list)
    for folder in Path("/proc").glob("[0-9]*"):
        # After the name, which may hold anything, come the state and the parent.
        if fields := read_text(folder / "stat").rpartition(")")[2].split():
            children[int(fields[1])].append(int(folder.name))
    family = [os.getpid()]
    for pid in family:
        family += children[pid]
    return [
        pid for pid in family[1:] if __package__ + "." in read_text(Path(f"/proc/{pid}/cmdline"))
    ]


def _signal_each(pids: Sequence[int], number: int) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


def _suspend(number: int, frame: object) -> None:
    workers = _workers()
    _signal_each(workers, signal.SIGSTOP)
    # The kernel drops a pending SIGCONT at each SIGTSTP, so one that is pending came after it.
    if signal.SIGCONT not in signal.sigpending():
        os.kill(os.getpid(), signal.SIGSTOP)
    _signal_each(workers, signal.SIGCONT)


@contextmanager
def suspending_workers() -> Iterator[None]:
    """A program that calls us may have its own use for the signal."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGTSTP) != signal.SIG_DFL:
        yield
        return
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCONT])
    signal.signal(signal.SIGTSTP, _suspend)
    try:
        yield
    finally:
        signal.signal(signal.SIGTSTP, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
