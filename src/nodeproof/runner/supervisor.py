"""Runs tasks at once, each in a worker, and outlives whatever happens to the workers."""

import os
import selectors
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec
from msgspec.structs import replace

from nodeproof.checks.registry import module_for
from nodeproof.devices import environment_for
from nodeproof.model import messages
from nodeproof.model.errors import MAKE_ROOM
from nodeproof.model.quantities import MIB, format_duration, format_size
from nodeproof.model.trouble import Trouble
from nodeproof.runner.job_control import suspending_workers
from nodeproof.system import cgroup, launchers
from nodeproof.system.files import read_fields

_POLL_S = 0.05
# How long a worker has to die. One that is stuck in a driver never will.
_GRACE_S = 5.0
_WATCH_SILENCE_S = 0.3
_OUTPUT_TAIL_BYTES = 2000
# Under a lower limit the kernel may kill the parent along with a worker, and leave no report.
_LEAST_MEMORY_LIMIT_BYTES = 160 * MIB
_KILLED_CURE = (
    "The kernel does this when memory runs out, and dmesg then says so. "
    "If it does, raise the job's memory limit. Run again."
)
_decode_event = msgspec.json.Decoder(messages.Event).decode


# What it returns for a `Question` is the answer.
Listener = Callable[[messages.Task, messages.Event], object]


@dataclass
class Stop:
    """Once this has a cause, all workers are ended. A signal handler may set it."""

    cause: Trouble | None = None


def python_environment() -> dict[str, str]:
    return {
        # A child imports what the parent would, however the parent found it.
        "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
        # numpy would start a spinning thread on each core.
        "OPENBLAS_NUM_THREADS": "1",
    }


def _environment(task: messages.Task) -> dict[str, str]:
    # A rank must see its neighbours' GPUs, to reach them directly.
    own_devices = (
        task.devices if isinstance(task, messages.Job) and not messages.is_rank(task) else ()
    )
    return {**os.environ, **python_environment(), **environment_for(own_devices)}


class _Worker:
    def __init__(self, task: messages.Task, on_event: Listener) -> None:
        self.task, self._on_event = task, on_event
        self.trouble: Trouble | None = None
        self.ended = False
        # A watch on sensors goes on for as long as the others do.
        self.has_an_end = not (isinstance(task, messages.Read) and task.interval_s)
        self._has_answered = False
        self.silent_s = 0.0
        self._progress = messages.Progress("starting")
        self._unread = self._output = b""
        self.events, events_end = os.pipe()
        self.output, output_end = os.pipe()
        inherited = launchers.inherited_descriptors() if messages.is_rank(task) else []
        module = ["-P", "-m", "nodeproof.runner.worker"]
        try:
            # In a session of its own, so that Ctrl-C reaches only the parent.
            self.process = subprocess.Popen(
                [sys.executable, *module, str(events_end), str(os.getpid()), module_for(task)],
                stdin=subprocess.PIPE,
                stdout=output_end,
                stderr=output_end,
                pass_fds=[events_end, *inherited],
                env=_environment(task),
                start_new_session=True,
            )
        except OSError:
            self._close_pipes()
            raise
        finally:
            os.close(events_end)
            os.close(output_end)
        os.set_blocking(self.events, False)
        os.set_blocking(self.output, False)
        self._tell(task)

    def _tell(self, message: object) -> None:
        assert self.process.stdin
        with suppress(BrokenPipeError, ValueError):  # It has died, or has been reaped.
            self.process.stdin.write(msgspec.json.encode(message) + b"\n")
            self.process.stdin.flush()

    def _close_pipes(self) -> None:
        os.close(self.events)
        os.close(self.output)

    def read(self) -> None:
        with suppress(BlockingIOError):
            self._output = (self._output + os.read(self.output, 2**20))[-_OUTPUT_TAIL_BYTES:]
        with suppress(BlockingIOError):
            *lines, self._unread = (self._unread + os.read(self.events, 2**20)).split(b"\n")
            for line in lines:
                self._handle(_decode_event(line))

    def _handle(self, event: messages.Event) -> None:
        self.silent_s = 0.0
        if isinstance(event, messages.Progress):
            self._progress = event
        if isinstance(event, messages.Ended):
            self.end(event.trouble)
        elif isinstance(event, messages.VerdictRequest):
            self._tell(self._on_event(self.task, event))
        else:
            self._has_answered |= isinstance(event, messages.Snapshot)
            self._on_event(self.task, event)

    def is_watching(self) -> bool:
        """A watch that hangs in the driver must run into its deadline, and not end in silence."""
        return self._has_answered and self.silent_s < _WATCH_SILENCE_S

    def end(self, trouble: Trouble | None) -> None:
        if not self.ended:
            self.ended = True
            if trouble:
                cure = trouble.cure or ("" if trouble.was_told_to_end else self._progress.cure)
                self.trouble = replace(trouble, stage=self._progress.stage, cure=cure)
            if messages.is_rank(self.task) and not trouble:
                with suppress(subprocess.TimeoutExpired):
                    self.process.wait(_GRACE_S)
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self._on_event(self.task, messages.Ended(self.trouble))

    def death(self) -> Trouble:
        status = self.process.returncode
        how = f"exited with status {status}"
        if status < 0:
            how = f"was killed by signal {-status} ({signal.strsignal(-status)})"
        words = self._output.decode(errors="replace").strip().rpartition("\n")[2]
        detail = f"the worker {how}" + (words and f": {words}")
        cure = _KILLED_CURE if status == -signal.SIGKILL else ""
        return Trouble(kind="crashed", detail=detail, cure=cure)

    def stall(self, timeout_s: float) -> Trouble:
        state = read_fields(Path(f"/proc/{self.process.pid}/status")).get("State", "")
        stopped = state.startswith("T")
        how = "is stopped, and " if stopped else ""
        detail = f"the worker {how}made no progress for {format_duration(timeout_s)}"
        return Trouble(kind="stalled", detail=detail, stopped=stopped)

    def reap(self, deadline: float) -> None:
        try:
            self.process.wait(max(0, deadline - time.monotonic()))
        except subprocess.TimeoutExpired:
            unending = Trouble(kind="stalled", detail="the worker finished, but cannot exit")
            self.trouble = replace(self.trouble or unending, stuck_pid=self.process.pid)
        try:
            # What it said just before the end may be evidence.
            self.read()
        finally:
            self._close_pipes()
            assert self.process.stdin
            with suppress(BrokenPipeError):
                self.process.stdin.close()


def _watch(workers: Sequence[_Worker], timeout_s: float, stop: Stop) -> None:
    with selectors.PollSelector() as selector:
        for worker in workers:
            selector.register(worker.events, selectors.EVENT_READ)
            selector.register(worker.output, selectors.EVENT_READ)
        last = time.monotonic()
        while running := [worker for worker in workers if not worker.ended]:
            selector.select(_POLL_S)
            # Time in which we were suspended too, as by `scontrol suspend`, is no stall.
            now = time.monotonic()
            waited_s, last = min(now - last, 1.0), now
            for worker in running:
                worker.silent_s += waited_s
                dead = worker.process.poll() is not None
                worker.read()
                if stop.cause:
                    worker.end(stop.cause)
                elif dead:
                    worker.end(worker.death())
                elif worker.is_watching() and not any(one.has_an_end for one in running):
                    worker.end(None)
                elif worker.silent_s > timeout_s:
                    worker.end(worker.stall(timeout_s))
                if worker.ended:
                    selector.unregister(worker.events)
                    selector.unregister(worker.output)


def memory_shortage() -> Trouble | None:
    """Why no process may be started, if the cgroup's limit is too low for one."""
    limit = cgroup.memory_limit_bytes()
    if limit is None or limit >= _LEAST_MEMORY_LIMIT_BYTES:
        return None
    least = format_size(_LEAST_MEMORY_LIMIT_BYTES)
    detail = f"the memory limit is {format_size(limit)}, and a run needs {least} or more"
    return Trouble(kind="crashed", detail=detail, cure=MAKE_ROOM)


def _start(task: messages.Task, on_event: Listener) -> _Worker | Trouble:
    try:
        return _Worker(task, on_event)
    except OSError as error:
        return Trouble(kind="crashed", detail=f"no worker could be started: {error.strerror}")


@suspending_workers()
def supervise(
    tasks: Sequence[messages.Task], on_event: Listener, timeout_s: float, stop: Stop
) -> list[Trouble | None]:
    """For each task, what kept it from its end, if anything did."""
    outcomes: list[_Worker | Trouble] = []
    workers: list[_Worker] = []
    try:
        for task in tasks:
            outcomes.append(stop.cause or memory_shortage() or _start(task, on_event))
            if isinstance(outcomes[-1], _Worker):
                workers.append(outcomes[-1])
        _watch(workers, timeout_s, stop)
    finally:
        for worker in workers:
            worker.end(Trouble(kind="interrupted", detail="the caller gave up"))
        deadline = time.monotonic() + _GRACE_S
        for worker in workers:
            worker.reap(deadline)
    return [outcome.trouble if isinstance(outcome, _Worker) else outcome for outcome in outcomes]
