"""Latency, bandwidth and collectives over a range of sizes. Every rank runs this alike."""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

from nodeproof.checks.comm import loops, model
from nodeproof.checks.comm.control import ControlChannel
from nodeproof.checks.comm.model import LARGE_BYTES
from nodeproof.checks.comm.plan import rounded
from nodeproof.checks.comm.tournament import Round, halves
from nodeproof.checks.comm.traffic import Step, Traffic
from nodeproof.checks.jobs import Sampler
from nodeproof.model.quantities import MIB, format_size
from nodeproof.model.report import Measurement, Params
from nodeproof.system import clock

WINDOW = 64
_OPERATIONS: dict[str, tuple[model.Operation, ...]] = {
    "latency": ("ping-pong",),
    "bandwidth": ("unidirectional", "bidirectional"),
    "collectives": model.COLLECTIVES,
    "check": ("ping-pong", "bidirectional", *model.COLLECTIVES),
}
# Reading the clock must not count. The margin is for a first estimate that was too high.
_LEAST_SAMPLE_S = 1.5 * 10e-6
_FEWEST_SAMPLES = 3
# By test: the most samples, and the seconds for a size.
_EFFORT = {"latency": (150, 0.5), "check": (10, 0.03)}
_USUAL_EFFORT = (50, 0.2)
# A size whose one sample would take longer is left out.
_LONGEST_SAMPLE_S = 8.0
# Of what is left of a budget, the most that one size may spend on more than one sample.
_SHARE_OF_BUDGET = 1 / 3
# NCCL's start can take a whole budget. A sound link's sizes cost less than this, and still run.
_ALWAYS_AFFORDABLE_S = 0.25
# Small messages of one call should stay in the cache, as a real program's would.
_SMALL_CALL_BYTES = MIB

Tell = Callable[[str], None]
Record = Callable[[model.CommEvidence, list[Measurement]], None]


def place_in(pairs: Round, rank: int) -> tuple[int, bool] | None:
    """A rank's peer in a round, and whether it leads."""
    return next(((b, True) if a == rank else (a, False) for a, b in pairs if rank in (a, b)), None)


def chain_for(operation: model.Operation, seconds: float) -> int:
    return math.ceil(_LEAST_SAMPLE_S / seconds / (2 if operation == "ping-pong" else 1))


def samples_per_call(step: Step, traffic: Traffic) -> int:
    room = (
        traffic.boxes.size_bytes
        if step.size >= LARGE_BYTES
        else min(traffic.boxes.size_bytes, _SMALL_CALL_BYTES)
    )
    return max(1, min(loops.MOST_SAMPLES, room // step.bytes_per_sample))


def take_corruptions(traffic: Traffic) -> list[model.Corruption]:
    """The first from each sender."""
    found, traffic.corruptions = traffic.corruptions, []
    return list({one.sender: one for one in reversed(found)}.values())


class _Pace(NamedTuple):
    # Of one message, window or collective, and of a whole sample with its checking.
    seconds: float
    wall_s: float


def _measurements(
    step: Step, series: Sequence[model.Series], params: Params, ranks: int
) -> list[Measurement]:
    # A pair's clock is its lead's, but in a ping-pong both ends count.
    timed = [
        s for s in series if step.operation == "ping-pong" or s.peer is None or s.rank < s.peer
    ]
    across = max if step.operation in model.COLLECTIVES else statistics.median
    times_us = [across(sample) for sample in zip(*(one.samples_us for one in timed), strict=False)]

    def rate(name: str, moved_bytes: float) -> Measurement:
        return Measurement.timed(
            name, "GB/s", [round(moved_bytes / t / 1e3, 6) for t in times_us], params
        )

    latency = Measurement.timed("latency", "us", times_us, params)
    if step.operation == "ping-pong":
        return [latency]
    if step.operation not in model.COLLECTIVES:
        return [
            rate("bandwidth", step.size * step.chain * (1 + (step.operation == "bidirectional")))
        ]
    bus_share = (ranks - 1) / ranks * (1 + (step.operation == "all-reduce"))
    return [latency, rate("bandwidth", step.size), rate("bus_bandwidth", step.size * bus_share)]


class SizeSweep:
    def __init__(
        self,
        plan: model.CommPlan,
        control: ControlChannel,
        traffic: Traffic,
        tell: Tell,
        record: Record,
    ) -> None:
        self._plan, self._control, self._traffic = plan, control, traffic
        self._tell, self._record = tell, record
        self._apis: tuple[model.Api, ...] = (
            ("direct", "wrapper", "python") if plan.test == "latency" else ("wrapper",)
        )
        self._calls = 0
        self._deadline = math.inf

    def _run(self, step: Step, samples: int, plays: bool) -> list[float]:
        self._calls += 1
        partner = "" if step.peer is None else f" with rank {step.peer}"
        self._tell(
            f"{step.operation} of {format_size(step.size)}{partner}, {self._traffic.space} buffers"
        )
        return self._traffic.run(step, samples, self._calls) if plays else []

    def _pace(self, step: Step, plays: bool) -> _Pace:
        """Warms up, and gives the slowest rank's pace. A first call also makes connections."""
        small = step.size < LARGE_BYTES
        for samples in (1, min(8, samples_per_call(step, self._traffic))) if small else (1,):
            started = time.monotonic()
            seconds = self._run(step, samples, plays)
            pace = _Pace(min(seconds, default=0), (time.monotonic() - started) / samples)
        return self._control.settle(pace, lambda paces: _Pace(*map(max, zip(*paces, strict=True))))

    def _sample_count(self, pace: _Pace, share_s: float) -> int:
        most, step_s = _EFFORT.get(self._plan.test, _USUAL_EFFORT)
        sample_s = pace.wall_s * len(self._apis)
        usual = self._plan.samples or Sampler(_FEWEST_SAMPLES, most, step_s).count(sample_s)
        count = Sampler(1, usual, share_s).count(sample_s)
        if count < usual:
            self._record(model.CommEvidence(fewer_samples=True), [])
        return count

    def _sample(self, step: Step, pace: _Pace, wanted: int, plays: bool) -> list[model.Series]:
        # The APIs take turns, so that a change in the machine's mood touches all alike.
        at_once = min(samples_per_call(step, self._traffic), -(-wanted // 5))
        seconds: dict[model.Api, list[float]] = {api: [] for api in self._apis}
        meet_every = max(1, int(1 / (pace.wall_s * at_once * len(self._apis))))
        for turn, done in enumerate(range(0, wanted, at_once), start=1):
            for api in self._apis:
                seconds[api] += self._run(
                    replace(step, api=api), min(at_once, wanted - done), plays
                )
            if turn % meet_every == 0:  # Or a rank that sits out would run into its deadline.
                self._control.settle(None, lambda _: None)
        labels: dict[str, object] = {
            "operation": step.operation,
            "size_bytes": step.size,
            "buffer": self._traffic.space,
        }
        labels |= {"rank": self._control.rank, "peer": step.peer, "chain": step.chain}
        return [model.Series.of(own, api=api, **labels) for api, own in seconds.items() if own]

    def _conclude(
        self, step: Step, reports: Sequence[tuple[list[model.Series], list[model.Corruption]]]
    ) -> None:
        if corruptions := [one for _, found in reports for one in found]:
            self._record(model.CommEvidence(corruptions=corruptions), [])
            return
        series = [one for own, _ in reports for one in own]
        measurements = []
        for api in self._apis:
            params: Params = {"operation": step.operation, "bytes": step.size, "api": api}
            params |= {"backend": self._plan.backend, "buffer": self._traffic.space}
            own = [one for one in series if one.api == api]
            measurements += _measurements(step, own, params, self._control.size)
        self._record(model.CommEvidence(series=series), measurements)

    def _rounds(self, step: Step) -> list[Round]:
        """A collective has one round, with no pairs."""
        return [[]] if step.operation in model.COLLECTIVES else halves(self._control.size)

    def _measure_size(self, step: Step, share_s: float) -> float:
        """One size, with the samples that fit its share of the time. Gives a sample's seconds."""
        series, pace, rounds = [], None, self._rounds(step)
        sample_s = 0.0
        for pairs in rounds:
            place = place_in(pairs, self._control.rank)
            plays = place is not None or not pairs
            step = replace(step, peer=place[0], leads=place[1]) if place else step
            if pace is None:
                pace = self._pace(step, plays)
                if not step.operation.endswith("directional"):
                    fitting = self._traffic.boxes.size_bytes // step.size - 1
                    step = step.chained(
                        max(1, min(chain_for(step.operation, pace.seconds), fitting))
                    )
            wanted, started = self._sample_count(pace, share_s / len(rounds)), clock.now()
            series += self._sample(step, pace, wanted, plays)
            sample_s = max(sample_s, (clock.now() - started) / wanted / len(self._apis))
        report = (series, take_corruptions(self._traffic))
        self._control.settle(report, lambda reports: self._conclude(step, reports))
        # Not the warm-up's, in which NCCL may have spent seconds on making connections.
        return self._control.settle(sample_s, max)

    def _step(self, operation: model.Operation, size: int) -> Step | None:
        """None below one element a rank."""
        if operation in model.COLLECTIVES:
            block = rounded(size // self._control.size // 4 * 4)
            size = (
                rounded(block * self._control.size)
                if operation == "all-reduce"
                else block * self._control.size
            )
            return Step(operation, size) if block else None
        window = max(1, min(WINDOW, self._traffic.boxes.size_bytes // size))
        return Step(operation, size, chain=1 if operation == "ping-pong" else window)

    def _seconds_left(self) -> float:
        """By rank 0's clock, so that all ranks make the same choices."""
        if self._deadline == math.inf:
            return math.inf
        return self._control.settle(None, lambda _: self._deadline - clock.now())

    def _order(self) -> list[tuple[model.Operation, int]]:
        """Small sizes go first, so each operation is probed before it is given much."""
        steps = list(product(_OPERATIONS[self._plan.test], self._plan.sizes))
        # Under a budget, no operation gets a larger size until all have had the smaller.
        return steps if self._deadline == math.inf else sorted(steps, key=lambda step: step[1])

    def run(self, measuring_s: float = math.inf) -> None:
        self._deadline = clock.now() + measuring_s
        left_out = set()
        seconds_per_byte: dict[model.Operation, float] = {}
        for operation, size in self._order():
            if (step := self._step(operation, size)) is None:
                continue
            sample_s = seconds_per_byte.get(operation, 0) * step.bytes_per_sample
            if (
                sample_s > _LONGEST_SAMPLE_S
                or step.bytes_per_sample > self._traffic.boxes.size_bytes
            ):
                left_out.add(size)
                continue
            left_s = self._seconds_left()
            # Until an operation has had a large size, the others are the best guide.
            guess_s = sample_s or max(seconds_per_byte.values(), default=0) * step.bytes_per_sample
            # A size costs a warm-up and a sample in each round. An operation's first always runs.
            least_s = 2 * guess_s * len(self._rounds(step))
            affordable_s = max(left_s, _ALWAYS_AFFORDABLE_S) if self._plan.budget_s else left_s
            if operation in seconds_per_byte and least_s >= affordable_s:
                skipped = model.SkippedStep(operation=operation, size_bytes=size)
                self._record(model.CommEvidence(skipped_steps=[skipped]), [])
                continue
            sample_s = self._measure_size(step, left_s * _SHARE_OF_BUDGET)
            is_large = size >= LARGE_BYTES
            seconds_per_byte[operation] = sample_s / step.bytes_per_sample if is_large else 0
        self._record(model.CommEvidence(left_out_sizes=sorted(left_out)), [])
