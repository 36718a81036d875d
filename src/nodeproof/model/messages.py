"""What the parent asks of a worker, and what the worker answers."""

from typing import Literal, Protocol

from msgspec import Struct

from nodeproof.model.hardware import DeviceInfo, Reading
from nodeproof.model.report import Plan, Result, Trouble


class Survey(Struct, frozen=True, tag=True):
    """List one back end's devices."""

    backend: str


class Sense(Struct, frozen=True, tag=True):
    """Read the NVIDIA driver's counters."""

    when: Literal["before", "after"]


class Job(Struct, frozen=True, kw_only=True, tag=True):
    """Run one check on its devices."""

    check: str
    devices: tuple[DeviceInfo, ...]
    plan: Plan
    seed: int


class Found(Struct, frozen=True, tag=True):
    devices: list[DeviceInfo]


class Sensed(Struct, frozen=True, tag=True):
    readings: list[Reading]


class Progress(Struct, frozen=True, tag=True):
    stage: str
    seconds_left: float | None = None


class Update(Struct, frozen=True, tag=True):
    """A result as it stands. It replaces the earlier ones for its device."""

    result: Result


class Ended(Struct, frozen=True, tag=True):
    trouble: Trouble | None = None


Task = Survey | Sense | Job
Event = Found | Sensed | Progress | Update | Ended


class Send(Protocol):
    """A check's only way out. Each call also tells the parent that the work goes on."""

    def __call__(self, event: Event, /) -> None: ...
