"""The plan of a test of ranks, and the evidence that it leaves."""

import platform
import statistics
from collections.abc import Sequence
from typing import Literal, Self

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from nodeproof.checks.contract import Loss
from nodeproof.model.messages import Job
from nodeproof.model.quantities import KIB
from nodeproof.model.report import Result, Skip, have_params
from nodeproof.model.trouble import Trouble
from nodeproof.model.wrong_data import WrongData

Test = Literal["latency", "bandwidth", "collectives", "pairs"]
Backend = Literal["mpi", "nccl"]
Space = Literal["host", "device"]
Api = Literal["direct", "wrapper", "python"]
Operation = Literal[
    "ping-pong", "unidirectional", "bidirectional", "all-gather", "all-reduce", "all-to-all"
]
COLLECTIVES: tuple[Operation, ...] = ("all-gather", "all-reduce", "all-to-all")
# From here up, a message is a whole number of cache lines.
LARGE_BYTES = 64 * KIB


class CommPlan(Struct, frozen=True, kw_only=True, tag="comm", tag_field="kind"):
    test: Literal[Test, "check"]
    backend: Backend
    sizes: tuple[int, ...]
    # The user named them, so none may be left out.
    sizes_given: bool = False
    # None: every kind that the back end takes.
    buffer: Space | None = None
    # None: those of the launcher's job.
    ranks: int | None = None
    # None: as many as fit the time.
    samples: int | None = None
    # Limits on the whole test with its start, and on the measuring alone. The smallest size is
    # run however late it is.
    budget_s: float | None = None
    measuring_s: float | None = None


class Rank(Struct, frozen=True, kw_only=True):
    rank: int
    host: str
    cores: str
    # The same for hosts that are containers of one machine.
    machine: str
    # A UUID, or else a PCI address.
    gpu: str | None = None


class Series(Struct, frozen=True, kw_only=True):
    """One rank's samples of one step. Each is the time of one message, window or collective."""

    operation: Operation
    size_bytes: int
    api: Api
    buffer: Space
    rank: int
    peer: int | None
    # Round trips, messages of a window, or collectives in one sample.
    chain: int
    samples_us: list[float]
    min_us: float
    median_us: float
    mean_us: float
    p99_us: float
    stddev_us: float

    @classmethod
    def of(cls, seconds: Sequence[float], **labels: object) -> Self:
        samples = [round(1e6 * sample, 4) for sample in seconds]
        figures = {
            "min_us": min(samples),
            "median_us": statistics.median(samples),
            "mean_us": statistics.fmean(samples),
            "p99_us": sorted(samples)[-(-99 * len(samples) // 100) - 1],
            "stddev_us": statistics.pstdev(samples),
        }
        rounded = {name: round(figure, 4) for name, figure in figures.items()}
        return cls(samples_us=samples, **rounded, **labels)  # type: ignore[arg-type]


class Corruption(Struct, frozen=True, kw_only=True):
    """Wrong data at one rank. `found` is of the first wrong message."""

    operation: Operation
    size_bytes: int
    buffer: Space
    # None for a sum, which all ranks add to.
    sender: int | None
    receiver: int
    wrong_messages: int
    found: WrongData


class PairResult(Struct, frozen=True, kw_only=True):
    """One pair of a tournament, on one kind of buffer."""

    rank: int
    peer: int
    buffer: Space
    latency_us: float
    # From `rank` to `peer`, and back.
    rates_gb_s: tuple[float, float]
    size_bytes: int
    # It looked slow, and these are the better figures after its hosts met again alone.
    repeated: bool = False


class SkippedStep(Struct, frozen=True, kw_only=True):
    operation: Operation
    size_bytes: int


class RankLoss(Struct, frozen=True, kw_only=True):
    rank: int
    host: str
    trouble: Trouble


class CommEvidence(Struct, kw_only=True, tag="comm", tag_field="kind"):
    library: str = ""
    ranks: list[Rank] = []
    # Whether some machine has more ranks than cores.
    crowded: bool = False
    series: list[Series] = []
    corruptions: list[Corruption] = []
    matches: list[PairResult] = []
    # The pairs that a whole tournament would have had.
    possible_pairs: int = 0
    # Too large for the memory, or for so slow a link.
    left_out_sizes: list[int] = []
    # What the budget had no time for, and whether it cut the samples of the rest.
    skipped_steps: list[SkippedStep] = []
    fewer_samples: bool = False
    # Why device buffers were not used.
    no_device_buffers: str = ""
    losses: list[RankLoss] = []

    @property
    def hosts(self) -> int:
        return len({rank.host for rank in self.ranks})

    def typical(self, matches: Sequence[PairResult]) -> tuple[float, float]:
        """The median rate and latency, of the pairs that did not look slow.

        Among few players one slow one spoils most pairs, so there it is taken nearer the best.
        """
        usual = [match for match in matches if not match.repeated] or matches
        players = self.hosts if self.hosts > 1 else len(self.ranks)
        place = len(usual) // (2 if players >= 6 else 7)
        rates = sorted((min(match.rates_gb_s) for match in usual), reverse=True)
        latencies = sorted(match.latency_us for match in usual)
        return (rates[place], latencies[place]) if usual else (0.0, 0.0)

    def slow_matches(self, matches: Sequence[PairResult]) -> list[PairResult]:
        """Those that fall far behind the typical one. Within a host, sound pairs differ widely."""
        factors = (10, 10) if self.crowded else (1.5, 3) if self.hosts > 1 else (2.5, 6)
        rate, latency_us = self.typical(matches)
        return [
            match
            for match in matches
            if min(match.rates_gb_s) * factors[0] < rate
            or match.latency_us > factors[1] * latency_us
        ]


CommResult = Result[CommPlan, CommEvidence]


class _RankHost(Struct):
    rank: int
    host: str


class _RankList(Struct):
    ranks: list[_RankHost] = []


def rank_hosts(evidence: msgspec.Raw) -> dict[object, str]:
    """Without decoding the samples, which are its bulk."""
    found = msgspec.json.decode(evidence, type=_RankList | None)
    return {one.rank: one.host for one in found.ranks} if found else {}


def merge(earlier: CommResult, update: CommResult) -> CommResult:
    whole, figures = earlier.evidence or CommEvidence(), earlier.measurements + update.measurements
    for name in CommEvidence.__struct_fields__:
        old, new = getattr(whole, name), getattr(update.evidence, name)
        setattr(whole, name, old + new if isinstance(old, list) else new or old)
    if any(one.repeated for one in update.evidence.matches):
        # A pair that was measured again replaces its figures.
        whole.matches = list({(m.rank, m.peer, m.buffer): m for m in whole.matches}.values())
        figures = list({(one.name, *one.params.items()): one for one in figures}.values())
    finished = earlier.finished or update.finished
    return replace(earlier, evidence=whole, measurements=figures, finished=finished)


def lost(job: Job[CommPlan], loss: Loss) -> Result:
    rank = RankLoss(rank=loss.rank, host=platform.node(), trouble=loss.trouble)
    return job.result(evidence=CommEvidence(losses=[rank]))


def conclude(result: CommResult) -> Result:
    evidence = result.evidence or CommEvidence()
    # The ranks' own losses say more than their launcher does.
    trouble = None if evidence.losses or result.finished else result.trouble
    causes = [loss.trouble for loss in evidence.losses] or [*filter(None, [trouble])]
    is_optional = (result.plan.test, result.plan.backend) == ("check", "mpi")
    # An MPI that refuses to work within one node says nothing of the hardware. A lost rank may.
    refused = all(cause.kind == "error" for cause in causes) and not evidence.corruptions
    if is_optional and causes and refused:
        skip = Skip(check="comm", reason=f"MPI does not work here ({causes[0].detail})")
        return Result(check="comm", device="host", evidence=skip, finished=True)
    return replace(result, evidence=evidence, trouble=trouble)


def fits(result: CommResult) -> bool:
    figures, evidence = result.measurements, result.evidence
    # Where the table of each kind of buffer comes from.
    details = evidence.matches if result.plan.test == "pairs" else evidence.series
    buffers = {one.buffer for one in details}
    ranks = [rank for one in evidence.matches for rank in (one.rank, one.peer)]
    ranks += [rank for one in evidence.corruptions for rank in (one.sender or 0, one.receiver)]
    return (
        have_params(figures, "operation", "api", "bytes", "buffer")
        and all(isinstance(one.params["bytes"], int) for one in figures)
        and all(one.params["buffer"] in buffers for one in figures)
        and all(0 <= rank < len(evidence.ranks) for rank in ranks)
    )
