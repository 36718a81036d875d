"""One device's memory test, in its worker: what to claim, what to run, and when to stop."""

import random
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import count

from nodeproof.checks.jobs import Reporter, Sampler
from nodeproof.checks.memtest.accumulator import Accumulator
from nodeproof.checks.memtest.catalogue import CORE_TESTS, TESTS, Setup, chosen_key
from nodeproof.checks.memtest.log import Outcome
from nodeproof.checks.memtest.model import MemtestEvidence, MemtestPlan, Milestone
from nodeproof.checks.memtest.planting import Sites, flip
from nodeproof.checks.memtest.programs import family_of, program_for
from nodeproof.checks.memtest.region import Region
from nodeproof.checks.memtest.sweeper import Sweeper
from nodeproof.checks.memtest.sweeps import Sweep
from nodeproof.devices import compile_ahead, open_device
from nodeproof.devices.protocol import Device
from nodeproof.model.errors import OutOfMemoryError
from nodeproof.model.hardware import DeviceInfo
from nodeproof.model.messages import Halt, Job, Narration, Progress, Send
from nodeproof.model.quantities import GIB, WORD_BYTES, format_size
from nodeproof.model.seeds import key_for
from nodeproof.system import clock

# Whatever the clock says, a level tests this much of the host's memory if it is free.
_LEAST_HOST_BYTES = GIB
# Some tests move their bytes more slowly than the first ones, by which we estimate.
_MARGIN = 1.15
# A test that was started on a good estimate may overrun the budget by this much.
_OVERRUN = 1.2
_HEARTBEAT_S = 0.1
_UPDATE_S = 1.0


def _open(info: DeviceInfo, plan: MemtestPlan) -> Device:
    if info.backend != "host" or not plan.spare_cores:
        return open_device(info)
    from nodeproof.devices.host import HostDevice

    return HostDevice(info, threads=max(info.cores - plan.spare_cores, -(-info.cores // 2)))


def _sweeps_to_load(test: int) -> list[Sweep]:
    return TESTS[test].sweeps(Setup(key=0, region_words=2, iterations=1))


def preparations(job: Job[MemtestPlan]) -> Iterator[Callable[[], None]]:
    sweeps = (sweep for test in job.plan.tests for sweep in _sweeps_to_load(test))
    for family in dict.fromkeys(family_of(step) for sweep in sweeps for step in sweep.steps):
        yield partial(compile_ahead, program_for(family), job.devices[0])


class MemoryRun:
    def __init__(self, job: Job[MemtestPlan], send: Send) -> None:
        plan, self._reporter = job.plan, Reporter(job, send)
        self._job, self._plan, self._send = job, plan, send
        self._stage = ""
        # For the estimate of the time left.
        self._bytes_done, self._busy_s, self._waited_s = 0, 0.0, 0.0
        self._bytes_due: int | None = None
        self._wait_due_s = 0.0

        self._enter("opening the device")
        self._device = _open(job.devices[0], plan)
        self._tell(Milestone(kind="opened"))
        self._sweeper = Sweeper(self._device)
        for test in plan.tests:
            self._enter("compiling")
            self._sweeper.load(_sweeps_to_load(test))
        self._region = Region(self._device, plan)
        self._claim()
        self._tell(Milestone(kind="claimed", size_bytes=self._region.size_bytes))
        self._accumulator = Accumulator(
            MemtestEvidence(
                free_bytes=self._region.free_bytes,
                wanted_bytes=self._region.wanted_bytes,
                region_bytes=self._region.size_bytes,
                swappable=any(chunk.swappable for chunk in self._region.chunks),
            )
        )

    def _enter(self, stage: str) -> None:
        self._stage = stage
        self._beat()

    def _tell(self, milestone: Milestone) -> None:
        if self._job.narration >= (2 if milestone.kind == "swept" else 1):
            self._send(Narration(milestone))

    def _beat(self, extra_bytes: int = 0) -> None:
        estimates = []
        if limit_s := self._plan.budget_s or self._plan.duration_s:
            estimates.append(limit_s - self._reporter.elapsed_s)
        if self._bytes_due is not None and self._bytes_done:
            moving_s = self._seconds_for(self._bytes_due - self._bytes_done - extra_bytes)
            estimates.append(moving_s + self._wait_due_s - self._waited_s)
        self._send(Progress(self._stage, max(0.0, min(estimates)) if estimates else None))

    def _update(self, *, finished: bool = False) -> None:
        so_far = self._accumulator
        self._reporter.update(so_far.evidence, so_far.measurements(), finished=finished)

    def _key(self, test: int, pass_number: int) -> int:
        chosen = chosen_key(int(self._plan.pattern or "0", 16), test)
        return chosen or key_for(self._job.seed, pass_number, test)

    def _sweeps(self, test: int, pass_number: int = 1) -> list[Sweep]:
        key = self._key(test, pass_number)
        words = self._region.size_bytes // WORD_BYTES
        return TESTS[test].sweeps(Setup(key, words, self._plan.iterations, self._plan.fade_wait_s))

    def _traffic(self, tests: Iterable[int]) -> int:
        words = self._region.size_bytes // WORD_BYTES
        return sum(sweep.bytes_moved(words) for test in tests for sweep in self._sweeps(test))

    def _seconds_for(self, traffic_bytes: int) -> float:
        return traffic_bytes * self._busy_s / self._bytes_done if self._bytes_done else 0.0

    def _fill(self, test: int) -> Outcome:
        fill = self._sweeps(test)[0]
        return self._sweeper.run(fill, self._region.chunks, lambda _: self._beat())

    def _claim(self) -> None:
        """Takes all that the plan wants. Of the host, a level takes what it has time to test."""
        info, region = self._device.info, self._region
        budget_s = None if info.is_gpu else self._plan.budget_s
        seconds_per_byte = None
        for _ in region.grow():
            self._enter(f"claiming memory ({format_size(region.size_bytes)})")
            if budget_s and region.size_bytes >= max(_LEAST_HOST_BYTES, 4 * info.cache_bytes):
                seconds_per_byte = seconds_per_byte or self._time_core_tests() / region.size_bytes
                if (
                    self._reporter.elapsed_s + _MARGIN * seconds_per_byte * region.size_bytes
                    > budget_s
                ):
                    break
        # A driver may need memory of its own for a first launch.
        while region.chunks:
            try:
                self._fill(self._plan.tests[0])
                break
            except OutOfMemoryError:
                region.release_smallest()

    def _time_core_tests(self) -> float:
        """Estimates their seconds from a fill with the costliest pattern."""
        (outcome,) = Sampler(1, 1).run(lambda _: self._fill(7))
        return self._traffic(CORE_TESTS) * outcome.seconds / outcome.bytes_moved

    def _must_stop(self) -> bool:
        """No clock stops a run before the whole region has been verified once."""
        evidence, plan = self._accumulator.evidence, self._plan
        if plan.stop_on_error and evidence.mismatches:
            return True
        limit_s = plan.budget_s * _OVERRUN if plan.budget_s else plan.duration_s
        return evidence.covered and limit_s is not None and self._reporter.elapsed_s >= limit_s

    def _wait(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0 and not self._must_stop():
            time.sleep(min(left, _HEARTBEAT_S))
            self._waited_s += min(left, _HEARTBEAT_S)
            self._beat()

    def _inject(self, sweep: Sweep) -> dict[int, int]:
        chunks, draw = self._region.chunks, random.Random(self._job.seed)
        offsets = Sites(sweep, chunks).sample(self._plan.inject, draw)
        return flip(self._sweeper.queue, chunks, offsets, draw)

    def _run_sweep(self, sweep: Sweep, test: int) -> Outcome:
        region, started = self._region, clock.now()
        due_bytes = sweep.bytes_moved(region.size_bytes // WORD_BYTES) or 1

        def after_batch(part: Outcome) -> None:
            self._beat(part.bytes_moved)
            swept = region.size_bytes * min(part.bytes_moved, due_bytes) // due_bytes
            self._tell(Milestone(kind="swept", test=test, size_bytes=swept))

        outcome = self._sweeper.run(sweep, region.chunks, after_batch)
        if TESTS[test].dense:
            self._bytes_done += outcome.bytes_moved
            self._busy_s += clock.now() - started
        return outcome

    def _run_test(self, test: int, pass_number: int) -> bool:
        """Whether the test ran to its end."""
        evidence = self._accumulator.evidence
        sweeps = self._sweeps(test, pass_number)
        # Test 0 probes a few words of each block. It counts as cover only if it is all that runs.
        covers = TESTS[test].dense or len(self._plan.tests) == 1
        self._enter(f"test {test}" + (f", pass {pass_number}" if self._plan.passes != 1 else ""))
        self._tell(Milestone(kind="began", test=test, key=self._key(test, pass_number)))
        started, moved_bytes = time.monotonic(), 0
        for number, sweep in enumerate(sweeps):
            if sweep.wait_before_s:
                self._update()
                self._wait(sweep.wait_before_s)
            if self._must_stop():
                return False
            first_cover = covers and sweep.verifies and not evidence.covered
            planted = self._inject(sweep) if first_cover and self._plan.inject else {}
            paused_s = clock.paused_s()
            outcome = self._run_sweep(sweep, test)
            is_whole = clock.paused_s() == paused_s
            self._accumulator.add_timing(test, pass_number, outcome, is_whole)
            self._reporter.load_s += outcome.seconds if is_whole else 0
            moved_bytes += outcome.bytes_moved
            if records := self._accumulator.add(outcome, test, pass_number, number, planted):
                wrong = outcome.mismatches
                self._tell(Milestone(kind="wrong", test=test, mismatches=wrong, records=records))
            evidence.covered |= first_cover
            if outcome.mismatches or self._reporter.since_update_s > _UPDATE_S:
                self._update()
        self._accumulator.record_of(test).passes += 1
        seconds = time.monotonic() - started
        self._tell(Milestone(kind="ended", test=test, size_bytes=moved_bytes, seconds=seconds))
        return True

    def _fits(self, test: int) -> bool:
        if not self._plan.budget_s or not self._accumulator.evidence.covered:
            return True
        needed_s = _MARGIN * self._seconds_for(self._traffic([test]))
        allowed_s = self._plan.budget_s * (_OVERRUN if test in CORE_TESTS else 1)
        return self._reporter.elapsed_s + needed_s <= allowed_s

    def _run_passes(self) -> None:
        plan = self._plan
        tests = list(plan.tests)
        if plan.duration_s:
            tests.sort(key=lambda test: self._traffic([test]))
        if plan.passes:
            self._bytes_due = plan.passes * self._traffic(tests)
            waits = (sweep.wait_before_s for test in tests for sweep in self._sweeps(test))
            self._wait_due_s = plan.passes * sum(waits)
        for pass_number in range(1, plan.passes + 1) if plan.passes else count(1):
            # A test that does not fit may leave time for a shorter one.
            for test in filter(self._fits, tests):
                if not self._run_test(test, pass_number):
                    return
            if set(tests) - set(self._accumulator.evidence.finished_tests):
                return
            self._accumulator.evidence.passes += 1
            if pass_number == 1:
                self._update()

    def run(self) -> None:
        self._update()
        if self._region.chunks:
            self._run_passes()
        self._update(finished=True)
        if self._plan.stop_on_error and self._accumulator.evidence.mismatches:
            self._send(Halt(f"stopped at the first mismatch, on {self._device.info.name}"))
        while self._region.chunks:
            self._enter("releasing memory")
            self._region.release_smallest()
        self._sweeper.close()
        self._device.close()


def run(job: Job[MemtestPlan], send: Send) -> None:
    MemoryRun(job, send).run()
