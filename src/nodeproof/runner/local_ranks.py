"""Ranks that we start ourselves, through MPI's launcher.

The launcher starts this module once for each rank, as `python -m nodeproof.runner.local_ranks
FOLDER`. Each runs its rank's worker, and copies its events to a named pipe for the first process.
A pipe needs no room on the disk, and it ends the rank if the first process is killed.
"""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO, Literal

import msgspec

from nodeproof.model.messages import Event, Job, Task
from nodeproof.model.trouble import Trouble
from nodeproof.runner.job_control import suspending_workers
from nodeproof.runner.options import Options
from nodeproof.runner.process import Stop, python_environment
from nodeproof.runner.supervisor import supervise
from nodeproof.runner.worker import tie_to_parent
from nodeproof.system import launchers

_POLL_S = 0.02
_GRACE_S = 5.0
_LAUNCHER_CURE = "See whether MPI can start any program here: mpiexec -n 2 hostname"


class _Orders(msgspec.Struct):
    jobs: list[Job]
    timeout_s: float
    cpus: set[int]


def _last_words(output: Path) -> str:
    lines = output.read_text(errors="replace").splitlines()
    return " ".join(" ".join(line for line in lines if line.strip(" -=")).split())[:300]


def _at_once(path: str, flags: int) -> int:
    """Opens a pipe without waiting for its other end."""
    return os.open(path, flags | os.O_NONBLOCK)


def _follow(
    launcher: subprocess.Popen[bytes],
    readers: Sequence[BinaryIO],
    on_event: Callable[[int, Event], object],
    options: Options,
) -> Trouble | None:
    decode = msgspec.json.Decoder(Event).decode
    unread, silent_s = [b""] * len(readers), 0.0
    while True:
        ended = launcher.poll() is not None
        for rank, reader in enumerate(readers):
            *lines, unread[rank] = (unread[rank] + (reader.read() or b"")).split(b"\n")
            for line in lines:
                silent_s = 0.0
                on_event(rank, decode(line))
        if ended or options.stop.cause:
            return options.stop.cause
        # Each rank's own deadline comes first.
        if silent_s > options.timeout_s + _GRACE_S:
            return Trouble(kind="stalled", detail="the launcher made no progress")
        time.sleep(_POLL_S)
        silent_s += _POLL_S


def _end(launcher: subprocess.Popen[bytes]) -> None:
    for number in (signal.SIGTERM, signal.SIGKILL):
        if launcher.poll() is None:
            with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(launcher.pid, number)
                launcher.wait(_GRACE_S)


@suspending_workers()
def launch(
    mpiexec: str, jobs: list[Job], on_event: Callable[[int, Event], object], options: Options
) -> Trouble | None:
    """What went wrong with the launcher, if anything. A rank's own trouble comes as its event."""
    heard = False

    def hear(rank: int, event: Event) -> None:
        nonlocal heard
        heard = True
        on_event(rank, event)

    with tempfile.TemporaryDirectory(prefix="nodeproof-") as name, ExitStack() as stack:
        folder, output = Path(name), Path(name) / "output"
        orders = _Orders(jobs, options.timeout_s, os.sched_getaffinity(0))
        (folder / "orders").write_bytes(msgspec.json.encode(orders))
        pipes = [folder / str(rank) for rank in range(len(jobs))]
        for pipe in pipes:
            os.mkfifo(pipe)
        readers = [stack.enter_context(open(pipe, "rb", 0, opener=_at_once)) for pipe in pipes]
        with output.open("wb") as log:
            launcher = subprocess.Popen(
                [mpiexec, "-n", str(len(jobs)), sys.executable, "-P", "-m", __name__, name],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=launchers.local_environment(len(jobs)) | python_environment(),
                start_new_session=True,
            )
        try:
            trouble = _follow(launcher, readers, hear, options)
        finally:
            _end(launcher)
        if trouble or not launcher.returncode:
            return trouble
        words = _last_words(output)
        detail = f"{mpiexec} exited with status {launcher.returncode}" + (words and f": {words}")
        # A launcher passes on a signal that killed a rank as 128 more, or dies of one itself.
        is_refusal = not heard and 0 < launcher.returncode < 128
        kind: Literal["error", "crashed"] = "error" if is_refusal else "crashed"
        return Trouble(kind=kind, detail=detail, stage="running the launcher", cure=_LAUNCHER_CURE)


def main() -> None:
    tie_to_parent(os.getppid())
    folder, rank = Path(sys.argv[1]), launchers.rank()
    orders = msgspec.json.decode((folder / "orders").read_bytes(), type=_Orders)
    # Launchers bind to the machine's first cores, even if those are another job's.
    os.sched_setaffinity(0, os.sched_getaffinity(0) & orders.cpus or orders.cpus)
    with open(folder / str(rank), "wb", opener=_at_once) as pipe:
        os.set_blocking(pipe.fileno(), True)

        def relay(task: Task, event: Event) -> str:
            pipe.write(msgspec.json.encode(event) + b"\n")
            pipe.flush()
            # The verdict is the first process's to give, so ranks that end well exit with 0.
            return "pass"

        (trouble,) = supervise([orders.jobs[rank]], relay, orders.timeout_s, Stop())
    if trouble and trouble.kind == "stalled":
        time.sleep(1)  # For the other stuck ranks to say where they are.
    sys.exit(3 if trouble else 0)


if __name__ == "__main__":
    main()
