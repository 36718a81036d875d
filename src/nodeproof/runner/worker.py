"""A worker process: reads one task on stdin, and writes events to its own pipe.

Run as `python -m nodeproof.runner.worker PIPE_FD PARENT_PID MODULE`.
"""

import ctypes
import os
import signal
import sys
import time
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from types import ModuleType

import msgspec

from nodeproof.model import messages
from nodeproof.model.errors import MAKE_ROOM, DeviceError, OutOfMemoryError, describe_bug
from nodeproof.model.report import Verdict
from nodeproof.model.trouble import Trouble
from nodeproof.system import clock

_PR_SET_PDEATHSIG = 1
_PROGRESS_INTERVAL_S = 0.05
_WATCHING_S = 0.1
_CURES = {
    MemoryError: MAKE_ROOM,
    OSError: "The system refused something. Mend what the message names, and run again.",
    Exception: "Install nodeproof afresh. If this recurs, it is a bug: report this message.",
}


class _Pipe:
    def __init__(self, descriptor: int) -> None:
        self._file = os.fdopen(descriptor, "wb")
        self._stage, self._sent = "", 0.0

    def __call__(self, event: messages.Event, /) -> None:
        now = time.monotonic()
        if isinstance(event, messages.Progress):
            if event.stage == self._stage and now - self._sent < _PROGRESS_INTERVAL_S:
                return
            self._stage, self._sent = event.stage, now
        line = msgspec.json.encode(event) + b"\n"
        with clock.waiting():  # A parent that is stopped reads nothing.
            self._file.write(line)
            self._file.flush()

    def ask(self) -> Verdict:
        self(messages.VerdictRequest())
        return msgspec.json.decode(sys.stdin.buffer.readline(), type=Verdict)


def tie_to_parent(parent_pid: int) -> None:
    """Even a parent that gets SIGKILL leaves no worker behind."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    if os.getppid() != parent_pid:
        os._exit(1)


def _read(module: ModuleType, task: messages.Read, send: messages.Send) -> None:
    while True:
        for snapshot in module.snapshots(task):
            send(snapshot)
        if task.interval_s is None:
            return
        due = time.monotonic() + task.interval_s
        while (left_s := due - time.monotonic()) > 0:
            time.sleep(min(left_s, _WATCHING_S))
            send(messages.Progress("watching"))


def _perform(module: ModuleType, task: messages.Task, send: messages.Send) -> None:
    if isinstance(task, messages.Survey):
        send(messages.Found(module.survey()))
    elif isinstance(task, messages.Read):
        _read(module, task, send)
    else:
        module.run(task, send)


def _trouble_from(error: Exception) -> Trouble:
    if isinstance(error, DeviceError):
        detail = " ".join(str(error).split())
        cure = error.cure or (MAKE_ROOM if isinstance(error, OutOfMemoryError) else "")
        return Trouble(kind="error", detail=detail, cure=cure, bad_memory=error.bad_memory)
    cure = next(cure for kind, cure in _CURES.items() if isinstance(error, kind))
    return Trouble(kind="crashed", detail=f"the worker {describe_bug(error)}", cure=cure)


def main() -> None:
    pipe, parent_pid = map(int, sys.argv[1:3])
    tie_to_parent(parent_pid)
    with suppress(OSError):  # If memory runs out, the kernel should kill us and not a user's job.
        Path("/proc/self/oom_score_adj").write_text("1000")
    send = _Pipe(pipe)
    send(messages.Progress("starting"))
    try:
        with clock.watching(owns_signals=True):
            module = import_module(sys.argv[3])  # First, or the plan would have no type.
            task = msgspec.json.decode(sys.stdin.buffer.readline(), type=messages.Task)
            _perform(module, task, send)
    except Exception as error:
        send(messages.Ended(_trouble_from(error)))
    else:
        send(messages.Ended())
        if messages.is_rank(task):
            # MPICH takes leave of its launcher in an exit handler.
            ctypes.CDLL(None).exit(0)
    # A driver's exit handlers can hang on a sick card, and the kernel cleans up anyway.
    os._exit(0)


if __name__ == "__main__":
    main()
