"""A queue whose work the CPU does."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import pairwise
from typing import Any


class ThreadGate(threading.Event):
    open = threading.Event.set

    def held(self) -> bool:
        return True


class ThreadQueue:
    """Work is done by the time that each call returns, unless it is behind a gate or a mark."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1)
        self._backlog: list[Future[Any]] = []

    def _defer(self, work: Callable[[], Any]) -> Future[Any]:
        self._backlog.append(self._thread.submit(work))
        return self._backlog[-1]

    def _do(self, work: Callable[[], Any]) -> Future[Any]:
        if self._backlog:
            return self._defer(work)
        done: Future[Any] = Future()
        done.set_result(work())
        return done

    def mark(self, *, wakes: bool = True) -> Future[float]:
        return self._do(time.perf_counter)

    def wait_for(self, mark: Future[float]) -> None:
        self._defer(mark.result)

    def hold(self) -> ThreadGate:
        gate = ThreadGate()
        self._defer(gate.wait)
        return gate

    def seconds_between(self, marks: Sequence[Future[float]]) -> list[float]:
        return [end.result() - start.result() for start, end in pairwise(marks)]

    def finish(self) -> None:
        backlog, self._backlog = self._backlog, []
        for work in backlog:
            work.result()
