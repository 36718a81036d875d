"""Runs tasks at once, each in a worker, and outlives whatever happens to the workers."""

import selectors
import time
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from nodeproof.model import messages
from nodeproof.model.quantities import format_duration
from nodeproof.model.trouble import Trouble
from nodeproof.runner.job_control import suspending_workers
from nodeproof.runner.pool import Pool
from nodeproof.runner.process import GRACE_S, Stop, memory_shortage, wait_for_exits

_POLL_S = 0.05
_WATCH_SILENCE_S = 0.3


# What it returns for a `VerdictRequest` is the answer.
Listener = Callable[[messages.Task, messages.Event], object]


class _Assignment:
    """One task, in the process that works on it."""

    def __init__(self, task: messages.Task, on_event: Listener, pool: Pool) -> None:
        self.task, self._on_event = task, on_event
        self.trouble: Trouble | None = None
        self.ended = self._has_answered = False
        # A watch on sensors goes on for as long as the others do.
        self.has_an_end = not (isinstance(task, messages.Read) and task.interval_s)
        self.silent_s = 0.0
        self._progress = messages.Progress("starting")
        self.process, self.is_kept = pool.take(task), pool.keeps(task)
        self.process.order(task, "keep" if self.is_kept else "last")

    def read(self) -> None:
        for event in self.process.read():
            self.silent_s = 0.0
            if isinstance(event, messages.Progress):
                self._progress = event
            if isinstance(event, messages.Ended):
                self.end(event.trouble)
            elif isinstance(event, messages.VerdictRequest):
                self.process.tell(self._on_event(self.task, event))
            else:
                self._has_answered |= isinstance(event, messages.Snapshot)
                self._on_event(self.task, event)

    def is_watching(self) -> bool:
        """A watch that hangs in the driver must run into its deadline, and not end in silence."""
        return self._has_answered and self.silent_s < _WATCH_SILENCE_S

    def end(self, trouble: Trouble | None) -> None:
        if self.ended:
            return
        self.ended, self.is_kept = True, self.is_kept and not trouble
        if trouble:
            cure = trouble.cure or ("" if trouble.was_told_to_end else self._progress.cure)
            self.trouble = replace(trouble, stage=self._progress.stage, cure=cure)
        elif messages.is_rank(self.task):
            self.process.has_exited(GRACE_S)
        if not self.is_kept:
            self.process.kill()
        self._on_event(self.task, messages.Ended(self.trouble))

    def stall(self, timeout_s: float) -> Trouble:
        stopped = self.process.is_stopped()
        how = "is stopped, and " if stopped else ""
        detail = f"the worker {how}made no progress for {format_duration(timeout_s)}"
        return Trouble(kind="stalled", detail=detail, stopped=stopped)

    def reap(self) -> None:
        if not self.process.has_exited():
            self.trouble = self.process.stuck(self.trouble)
        try:
            # What it said just before the end may be evidence.
            self.read()
        finally:
            self.process.close()


def _watch(workers: Sequence[_Assignment], timeout_s: float, stop: Stop) -> None:
    with selectors.PollSelector() as selector:
        for worker in workers:
            selector.register(worker.process.events, selectors.EVENT_READ)
            selector.register(worker.process.output, selectors.EVENT_READ)
        last = time.monotonic()
        while running := [worker for worker in workers if not worker.ended]:
            selector.select(_POLL_S)
            # Time in which we were suspended too, as by `scontrol suspend`, is no stall.
            now = time.monotonic()
            waited_s, last = min(now - last, 1.0), now
            for worker in running:
                worker.silent_s += waited_s
                dead = worker.process.has_exited()
                worker.read()
                if stop.cause:
                    worker.end(stop.cause)
                elif dead:
                    worker.end(worker.process.death())
                elif worker.is_watching() and not any(one.has_an_end for one in running):
                    worker.end(None)
                elif worker.silent_s > timeout_s:
                    worker.end(worker.stall(timeout_s))
                if worker.ended:
                    selector.unregister(worker.process.events)
                    selector.unregister(worker.process.output)


def _start(task: messages.Task, on_event: Listener, pool: Pool) -> _Assignment | Trouble:
    try:
        return _Assignment(task, on_event, pool)
    except OSError as error:
        return Trouble(kind="crashed", detail=f"no worker could be started: {error.strerror}")


@suspending_workers()
def supervise(
    tasks: Sequence[messages.Task],
    on_event: Listener,
    timeout_s: float,
    stop: Stop,
    pool: Pool | None = None,
) -> list[Trouble | None]:
    """For each task, what kept it from its end, if anything did."""
    pool = pool or Pool()
    outcomes: list[_Assignment | Trouble] = []
    workers: list[_Assignment] = []
    try:
        for task in tasks:
            outcomes.append(stop.cause or memory_shortage() or _start(task, on_event, pool))
            if isinstance(outcomes[-1], _Assignment):
                workers.append(outcomes[-1])
        _watch(workers, timeout_s, stop)
    finally:
        for worker in workers:
            worker.end(Trouble(kind="interrupted", detail="the caller gave up"))
            if worker.is_kept:
                pool.put(worker.task, worker.process)
        dying = [worker for worker in workers if not worker.is_kept]
        sound = [worker.process for worker in dying if not worker.trouble]
        wait_for_exits([worker.process for worker in dying], sound, timeout_s, stop)
        for worker in dying:
            worker.reap()
    return [one.trouble if isinstance(one, _Assignment) else one for one in outcomes]
