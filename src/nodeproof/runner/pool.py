"""The workers that outlive a task, so that a card is opened once and never waits for Python."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress

from msgspec.structs import replace

from nodeproof.devices import BACKENDS
from nodeproof.kernels import run_store
from nodeproof.model.hardware import DeviceInfo, is_host
from nodeproof.model.messages import Job, Read, Survey, Task, is_rank
from nodeproof.model.trouble import Trouble
from nodeproof.runner.process import GRACE_S, Stop, WorkerProcess, memory_shortage, wait_for_exits

_READER = "reader of the"
_MOST_HELPERS = 6
# Whatever a driver or a library leaks must not add up through a long burn-in.
_MOST_ORDERS = 50


def _cards(task: Task) -> list[DeviceInfo]:
    return [one for one in task.devices if not is_host(one.name)] if isinstance(task, Job) else []


def _owner(task: Task) -> str | None:
    """Whose worker runs it. None for a task that needs a process of its own."""
    if isinstance(task, Survey):
        # Without persistence mode, a driver shuts a card down when its last process leaves.
        return f"survey of {task.backend}" if BACKENDS[task.backend].vendor else None
    if isinstance(task, Read):
        return None if task.interval_s else f"{_READER} {task.source}"
    own = _cards(task) or task.devices
    return own[0].name if len(own) == 1 and not task.ranks else None


class Pool:
    """It keeps nothing until `open` is called: without a card, nothing would be gained."""

    def __init__(self) -> None:
        self._is_open = False
        self._store: int | None = None
        self._kept: dict[str, WorkerProcess] = {}
        self._spares: list[WorkerProcess] = []
        self._helpers: list[WorkerProcess] = []
        self._dying: list[tuple[str, WorkerProcess]] = []

    def open(self, preload: Sequence[str], spares: int) -> None:
        """Spares and helpers load these modules while the devices are being surveyed."""
        if self._is_open or memory_shortage():
            return
        self._is_open, self._store = True, run_store.create()
        if spares and self._store is not None:
            helpers = min(_MOST_HELPERS, max(1, len(os.sched_getaffinity(0)) // 2))
            with suppress(OSError):  # The tasks will meet the same limit, and report it.
                self._spares.extend(WorkerProcess(preload, self._store) for _ in range(spares))
                self._helpers.extend(WorkerProcess(preload, self._store) for _ in range(helpers))

    def prepare(self, jobs: Iterable[Job]) -> None:
        """The helpers compile for each model of card, in the order of the jobs, and then exit."""
        by_model = {
            (job.check, card.model, card.architecture): replace(job, devices=(card,))
            for job in jobs
            for card in _cards(job)
            if not job.ranks
        }
        for helper in self._helpers:
            for job in by_model.values():
                helper.order(job, "ahead")
            helper.end_orders()

    def keeps(self, task: Task) -> bool:
        return self._is_open and _owner(task) is not None

    def _dismiss(self, name: str, process: WorkerProcess) -> None:
        process.kill()
        # Each holds pipes, and a long burn-in replaces thousands.
        for entry in [entry for entry in self._dying if entry[1].has_exited()]:
            entry[1].close()
            self._dying.remove(entry)
        self._dying.append((name, process))

    def take(self, task: Task) -> WorkerProcess:
        owner = _owner(task)
        for card in _cards(task):
            if card.exclusive and card.name != owner and card.name in self._kept:
                self._dismiss(card.name, holder := self._kept.pop(card.name))
                holder.has_exited(GRACE_S)
        if owner and (kept := self._kept.pop(owner, None)):
            if kept.orders < _MOST_ORDERS and not kept.has_exited():
                return kept
            self._dismiss(owner, kept)
            kept.has_exited(GRACE_S)
        while isinstance(task, Job) and not task.ranks and self._spares:
            if not (spare := self._spares.pop(0)).has_exited():
                return spare
            self._dismiss("host", spare)
        return WorkerProcess((), self._store, is_rank(task))

    def put(self, task: Task, process: WorkerProcess) -> None:
        owner = _owner(task) or ""
        if owner in self._kept:
            self._dismiss(owner, self._kept[owner])
        self._kept[owner] = process

    def dismiss(self, readers_too: bool = True) -> None:
        """Does not wait, so the driver can clean up while other work goes on."""
        for name in [name for name in self._kept if readers_too or not name.startswith(_READER)]:
            self._dismiss(name, self._kept.pop(name))
        for process in (*self._spares, *self._helpers):
            self._dismiss("host", process)
        self._spares, self._helpers = [], []

    def close(self, timeout_s: float, stop: Stop) -> dict[str, Trouble]:
        """Those that could not exit, by their owners' names."""
        self.dismiss()
        dying, self._dying, self._is_open = self._dying, [], False
        processes = [process for _, process in dying]
        wait_for_exits(processes, processes, timeout_s, stop)
        for process in processes:
            process.close()
        if self._store is not None:
            os.close(self._store)
            self._store = None
        return {name: process.stuck(None) for name, process in dying if not process.has_exited()}
