"""What the parent asks of a worker, and what the worker answers."""

from collections.abc import Sequence
from typing import Any, Generic, Literal, Protocol

import msgspec
from msgspec import Struct, field
from msgspec.structs import force_setattr

from nodeproof.model import facts
from nodeproof.model.hardware import DeviceInfo
from nodeproof.model.health import Health
from nodeproof.model.report import Plan, Result, Skip, Subject, Verdict
from nodeproof.model.telemetry import Reading, Sample
from nodeproof.model.trouble import Trouble


class Survey(Struct, frozen=True, tag=True):
    """List one back end's devices."""

    backend: str


class Read(Struct, frozen=True, tag=True):
    """Take a snapshot from one source of telemetry."""

    source: str
    devices: tuple[DeviceInfo, ...] = ()
    # If set, take one this often, for as long as the other tasks run.
    interval_s: float | None = None
    when: Literal["before", "after"] = "before"
    # How far the kernel log was read before.
    log_mark: int | None = None


class Ranks(Struct, frozen=True):
    """How a job runs as several processes."""

    # None: this process is one rank of a launcher's job.
    count: int | None
    use_mpi: bool


class LocalRank(Struct, frozen=True):
    """A rank among local ones that meet without MPI."""

    rank: int
    size: int
    socket: str


class Job(Struct, Generic[Plan], frozen=True, kw_only=True, tag=True):
    """Run one check on its devices."""

    check: str
    devices: tuple[DeviceInfo, ...]
    plan: Plan
    seed: int
    # What it has results for, if not its devices.
    subjects: tuple[str, ...] = ()
    subject: Subject = "processor"
    # It moves data between devices, so another run on any device slows it.
    is_joint: bool = False
    runs_alone: bool = False
    ranks: Ranks | None = None
    local_rank: LocalRank | None = None
    # 1 asks for milestones, 2 for one after each batch of a sweep as well.
    narration: int = 0
    # For a fresh worker after a lost one: the steps not to repeat, and the ends not to join.
    done: frozenset[str] = frozenset()
    barred: frozenset[frozenset[str]] = frozenset()

    def __post_init__(self) -> None:
        force_setattr(self, "plan", facts.typed("plan", self.plan))

    @property
    def subject_names(self) -> list[str]:
        return list(self.subjects or (device.name for device in self.devices))

    def result(self, name: str = "", **known: Any) -> Result:
        """For this subject, or else the first."""
        name = name or self.subject_names[0]
        return Result(check=self.check, device=name, subject=self.subject, plan=self.plan, **known)


# Tasks that run at once.
Stage = Sequence[Job | Read | Skip]


class Found(Struct, frozen=True, tag=True):
    devices: list[DeviceInfo]


class Snapshot(Struct, frozen=True, kw_only=True, tag=True):
    """What a source said at one moment."""

    health: Health = field(default_factory=Health)
    readings: list[Reading] = []
    samples: list[Sample] = []


class Narration(Struct, frozen=True, tag=True):
    """A step in the check's own terms, for a front end that prints each one."""

    step: Any


class Progress(Struct, frozen=True, tag=True):
    stage: str
    seconds_left: float | None = None
    # What to advise if the worker is lost at this stage.
    cure: str = ""


class Update(Struct, frozen=True, tag=True):
    """News of one result. The check's `merge` joins it to what came before."""

    result: Result


class Attempt(Struct, frozen=True, tag=True):
    """Announces a step. If no more is heard, it is blamed, and a fresh worker does the rest."""

    step: str
    ends: tuple[str, ...]


class Halt(Struct, frozen=True, tag=True):
    """Asks the parent to end the other workers too."""

    reason: str


class RankJoined(Struct, frozen=True, tag=True):
    """A rank has met the others."""

    rank: int
    seed: int


class VerdictRequest(Struct, frozen=True, tag=True):
    """Rank 0 has sent all its results, and waits for the verdict of the written report."""


class FinalVerdict(Struct, frozen=True, tag=True):
    """The verdict that every rank exits with."""

    verdict: Verdict


class Ended(Struct, frozen=True, tag=True):
    trouble: Trouble | None = None


Task = Survey | Read | Job


class Order(Struct, frozen=True):
    """One line of a worker's input. The task has its types only once its module is loaded."""

    module: str
    task: msgspec.Raw
    environment: dict[str, str] = {}
    # `keep`: more orders may follow. `ahead`: only do the job's `preparations`.
    mode: Literal["last", "keep", "ahead"] = "last"


Event = (
    Found
    | Snapshot
    | Narration
    | Progress
    | Update
    | Attempt
    | Halt
    | RankJoined
    | VerdictRequest
    | FinalVerdict
    | Ended
)


class Send(Protocol):
    """A check's only way out. Each call also tells the parent that the work goes on."""

    def __call__(self, event: Event, /) -> None: ...

    def ask(self) -> Verdict:
        """Sends a `VerdictRequest`, and waits for the answer."""


def is_rank(task: Task) -> bool:
    return isinstance(task, Job) and task.ranks is not None
