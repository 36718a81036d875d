"""Keeps what the sources say: snapshots around a run, and sensors' samples through a stage."""

from collections import Counter
from collections.abc import Callable, Sequence
from importlib import import_module
from itertools import count
from operator import or_
from typing import Any, Literal

from msgspec.structs import asdict, replace

from nodeproof.checks.contract import Source
from nodeproof.model.health import Health
from nodeproof.model.messages import Event, Read, Snapshot, Task
from nodeproof.model.series import BoundedSeries
from nodeproof.model.telemetry import THROTTLE_BITS, Reading, Sample, Telemetry
from nodeproof.model.trouble import Trouble
from nodeproof.runner.options import Observer, Options
from nodeproof.runner.supervisor import supervise


def unread(task: Read, trouble: Trouble) -> Trouble:
    return replace(trouble, stage=f"reading the state of the {task.source}")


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
                for snapshot in import_module(source.module).snapshots(read):
                    self._add(snapshot)

        def on_event(task: Task, event: Event) -> None:
            if isinstance(event, Snapshot):
                self._add(event)
            on_other(task, event)
            options.observe(task, event)

        troubles = supervise(
            [*reads, *others], on_event, options.timeout_s, options.stop, options.pool
        )
        for read, trouble in zip(reads, troubles, strict=False):
            if trouble:
                self.trouble = unread(read, trouble)
        return troubles[len(reads) :]


MOST_POINTS = 512
# For each column of a `Telemetry`, the worse of two values.
_WORSE: dict[str, Callable[[Any, Any], Any]] = {
    "at_s": max,
    "temperature_c": max,
    "power_w": max,
    "clock_mhz": min,
    "throttles": or_,
}


def _merged(one: dict[str, Any], other: dict[str, Any]) -> dict[str, Any]:
    return (
        one | other | {name: _WORSE[name](one[name], other[name]) for name in one if name in other}
    )


class Recorder:
    def __init__(self) -> None:
        self._series, self._steps = BoundedSeries(MOST_POINTS, _merged), count()
        self._running: Counter[str] = Counter()
        self._telemetry, self._is_stale = Telemetry(), False

    def add(self, sample: Sample, at_s: float) -> None:
        bits = sum(THROTTLE_BITS[reason] for reason in sample.throttles)
        values = asdict(sample) | {"at_s": round(at_s, 1), "throttles": bits}
        self._series.add(
            next(self._steps), {name: values[name] for name in _WORSE if values[name] is not None}
        )
        self._running = Counter({reason: self._running[reason] + 1 for reason in sample.throttles})
        kept, self._is_stale = self._telemetry, True
        kept.power_limit_w = sample.power_limit_w or kept.power_limit_w
        kept.longest_throttles = dict(self._running | Counter(kept.longest_throttles))

    @property
    def telemetry(self) -> Telemetry:
        for name in _WORSE if self._is_stale else ():
            setattr(self._telemetry, name, [point.get(name) for point in self._series.points])
        self._is_stale = False
        return self._telemetry
