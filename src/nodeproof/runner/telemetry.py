"""Takes snapshots before a run and after it, and keeps them in order."""

from collections.abc import Sequence
from typing import Literal

from msgspec.structs import replace

from nodeproof.checks.contract import Source
from nodeproof.model.health import Health
from nodeproof.model.messages import Event, Read, Snapshot, Task
from nodeproof.model.telemetry import Reading
from nodeproof.model.trouble import Trouble
from nodeproof.runner.options import Observer, Options
from nodeproof.runner.supervisor import supervise


class TelemetryLog:
    def __init__(self, sources: Sequence[Source]) -> None:
        self._sources = sources
        self.readings: list[Reading] = []
        self.health = Health()
        # Why a source could not be read.
        self.trouble: Trouble | None = None

    def _add(self, snapshot: Snapshot) -> None:
        self.readings += snapshot.readings
        self.health.gpus += snapshot.health.gpus
        self.health.host += snapshot.health.host
        if log := snapshot.health.log:
            # A second read that fails must not erase what the first one found.
            if log.unreadable and self.health.log:
                log = replace(self.health.log, unreadable=log.unreadable)
            self.health.log = log

    def take(
        self,
        when: Literal["before", "after"],
        options: Options,
        others: Sequence[Task] = (),
        on_other: Observer = lambda task, event: None,
    ) -> list[Trouble | None]:
        """Reads every source, while the other tasks run. Gives what went wrong with those."""
        reads, mark = [], self.health.log.mark if self.health.log else None
        for source in self._sources:
            read = Read(source.name, when=when, log_mark=mark)
            if source.needs_worker:
                reads.append(read)
            else:
                for snapshot in source.read(read):
                    self._add(snapshot)

        def on_event(task: Task, event: Event) -> None:
            if isinstance(event, Snapshot):
                self._add(event)
            on_other(task, event)
            options.observe(task, event)

        troubles = supervise([*reads, *others], on_event, options.timeout_s, options.stop)
        for read, trouble in zip(reads, troubles, strict=False):
            if trouble:
                self.trouble = replace(trouble, stage=f"reading the health of the {read.source}")
        return troubles[len(reads) :]
