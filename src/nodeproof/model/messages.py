"""What the parent asks of a worker, and what the worker answers."""

from typing import Literal, Protocol

from msgspec import Struct

from nodeproof.model.hardware import DeviceInfo, Reading, Sample
from nodeproof.model.health import Health
from nodeproof.model.memtest import Mismatch
from nodeproof.model.report import Plan, Result, Verdict
from nodeproof.model.trouble import Trouble


class Survey(Struct, frozen=True, tag=True):
    """List one back end's devices."""

    backend: str


class Sense(Struct, frozen=True, tag=True):
    """Read the NVIDIA driver's counters."""

    when: Literal["before", "after"]


class Inspect(Struct, frozen=True, tag=True):
    """Read one part of the node's health."""

    part: Literal["gpus", "host"]
    # How far the kernel log was read before.
    log_mark: int | None = None


class Inspected(Struct, frozen=True, tag=True):
    health: Health


class Watch(Struct, frozen=True, tag=True):
    """Read these devices' sensors for as long as the other tasks run."""

    devices: tuple[DeviceInfo, ...]
    interval_s: float


class Seat(Struct, frozen=True):
    """A rank among local ones that meet without MPI."""

    rank: int
    size: int
    socket: str


class Job(Struct, frozen=True, kw_only=True, tag=True):
    """Run one check on its devices."""

    check: str
    devices: tuple[DeviceInfo, ...]
    plan: Plan
    seed: int
    # 1 asks for milestones, 2 for one after each batch of a sweep as well.
    narration: int = 0
    # For a fresh worker after a lost one: the steps not to repeat, and the ends not to join.
    done: frozenset[str] = frozenset()
    barred: frozenset[frozenset[str]] = frozenset()
    seat: Seat | None = None


class Found(Struct, frozen=True, tag=True):
    devices: list[DeviceInfo]


class Sensed(Struct, frozen=True, tag=True):
    readings: list[Reading]


class Sampled(Struct, frozen=True, tag=True):
    samples: list[Sample]


class Milestone(Struct, frozen=True, kw_only=True, tag=True, omit_defaults=True):
    """A step of a memory test, for a front end that prints each one."""

    kind: Literal["opened", "claimed", "began", "swept", "wrong", "ended"]
    test: int = 0
    key: int = 0
    # Claimed, swept so far, or moved by the whole test.
    size_bytes: int = 0
    seconds: float = 0.0
    mismatches: int = 0
    records: list[Mismatch] = []


class Progress(Struct, frozen=True, tag=True):
    stage: str
    seconds_left: float | None = None


class Update(Struct, frozen=True, tag=True):
    """A result as it stands. It replaces the earlier ones for its device."""

    result: Result


class Attempt(Struct, frozen=True, tag=True):
    """Announces a step, so that the parent knows what to blame if no more is heard."""

    step: str
    ends: tuple[str, ...]


class Addendum(Struct, frozen=True, tag=True):
    """More measurements and evidence for a device's result."""

    result: Result


class Seated(Struct, frozen=True, tag=True):
    """A rank has met the others."""

    rank: int
    seed: int


class Question(Struct, frozen=True, tag=True):
    """Rank 0 has sent all its results, and waits for the verdict of the written report."""


class Parting(Struct, frozen=True, tag=True):
    """The verdict that every rank exits with."""

    verdict: Verdict


class Ended(Struct, frozen=True, tag=True):
    trouble: Trouble | None = None


Task = Survey | Sense | Inspect | Watch | Job
Event = (
    Found
    | Sensed
    | Inspected
    | Sampled
    | Milestone
    | Progress
    | Update
    | Attempt
    | Addendum
    | Seated
    | Question
    | Parting
    | Ended
)


class Send(Protocol):
    """A check's only way out. Each call also tells the parent that the work goes on."""

    def __call__(self, event: Event, /) -> None: ...

    def ask(self) -> Verdict:
        """Sends a `Question`, and waits for the answer."""


def is_rank(task: Task) -> bool:
    return isinstance(task, Job) and task.check == "comm"
