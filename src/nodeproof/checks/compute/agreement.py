"""Looks for silent corruption: every core and device computes the same events, over and over."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial

from nodeproof.checks.compute.evaluator import Evaluator
from nodeproof.checks.compute.launches import busy_batch, timed
from nodeproof.checks.compute.model import AgreementPlan, Case, Gap
from nodeproof.checks.compute.run import ComputeRun, Outcome, cores_of
from nodeproof.checks.compute.verify import DISTINCT_EVENTS, Known, Tally, Values
from nodeproof.model.errors import DeviceError
from nodeproof.model.messages import Job, Progress, Send
from nodeproof.model.quantities import MIB, format_numbers
from nodeproof.system import clock

# Rounds take these in turn. An odd shift moves every event to another lane.
_SHIFTS = (0, 101)
_LEAST_ROUNDS = 3
# Enough to reach every multiprocessor of a GPU many times over.
_MOST_DEVICE_EVENTS = 2**20
# Long enough that a card works for most of the time, though the host compares after each launch.
_DEVICE_LAUNCH_S = 0.03
# Of the distinct events. One thread uploads for all cores, so many cores get fewer each.
_HOST_COPIES, _LEAST_COPIES, _MOST_COPIES = 512, 2, 16
# The kernels keep their scratch on the stack.
_STACK_BYTES = 16 * MIB
_POLL_S = 0.2
# A case is not begun with less left than this, since compiling comes first.
_LEAST_CASE_S = 0.3


class _Replica:
    """A core or a whole device, with batches of its own."""

    def __init__(
        self, evaluator: Evaluator, known: Known, events: int, core: int | None = None
    ) -> None:
        self._evaluator, self._known, self.core = evaluator, known, core
        self.batches = [
            evaluator.upload_repeated(known.shifted(shift), events) for shift in _SHIFTS
        ]
        self.rounds, self.best_rate = 0, 0.0
        self.tally: Tally | None = None

    def _round(self) -> tuple[Values, int]:
        turn = self.rounds % len(_SHIFTS)
        values, seconds = timed(self._evaluator, self.batches[turn])
        self.rounds += 1
        self.best_rate = max(self.best_rate, len(values) / seconds)
        return values, _SHIFTS[turn]

    def work(self, deadline: float, beat: Callable[[], None] = lambda: None) -> None:
        self.tally = Tally(self._known, *(self._round() for _ in range(_LEAST_ROUNDS)))
        while clock.now() < deadline:
            self.tally.add(*self._round())
            beat()

    def work_pinned(self, gate: threading.Event, deadline: float) -> None:
        assert self.core is not None
        gate.wait()
        try:
            os.sched_setaffinity(0, [self.core])
        except OSError:  # The cpuset has shrunk since we looked.
            return
        self.work(deadline)


def _work_at_once(replicas: list[_Replica], deadline: float, case: Case, send: Send) -> None:
    gate = threading.Event()
    threading.stack_size(_STACK_BYTES)
    with ThreadPoolExecutor(len(replicas)) as pool:
        try:
            futures = {pool.submit(each.work_pinned, gate, deadline): each for each in replicas}
        except RuntimeError as error:
            cure = "Raise the limit on processes (ulimit -u, pids.max), or allow fewer cores."
            raise DeviceError(f"cannot start a thread on each core: {error}", cure=cure) from None
        finally:
            gate.set()
        told = None
        while pending := wait(futures, _POLL_S).not_done:
            # Waiting is no progress. If a core hangs, the last stage names it.
            busy = [futures[future] for future in pending]
            if (state := (len(busy), sum(each.rounds for each in busy))) != told:
                cores = format_numbers(each.core for each in busy if each.core is not None)
                send(Progress(f"{case} on cores {cores}"))
                told = state
    for future in futures:
        future.result()


def _compare(
    compute: ComputeRun, deadline: float, case: Case, evaluator: Evaluator, known: Known
) -> Outcome:
    if compute.is_host:
        cores = cores_of(compute.info)
        copies = min(max(_HOST_COPIES // len(cores), _LEAST_COPIES), _MOST_COPIES)
        events = copies * DISTINCT_EVENTS
        replicas = [_Replica(evaluator, known, events, core) for core in cores]
        _work_at_once(replicas, deadline, case, compute.send)
        lost = {each.core for each in replicas if each.core is not None and not each.tally}
        compute.evidence.withdrawn_cores = sorted({*compute.evidence.withdrawn_cores, *lost})
    else:
        outputs: list[Values] = []
        trial, _ = busy_batch(
            evaluator, known, _MOST_DEVICE_EVENTS, _DEVICE_LAUNCH_S, outputs.append
        )
        evaluator.release(trial)
        events = trial.events
        replica = _Replica(evaluator, known, events)
        replica.work(deadline, partial(compute.send, Progress(str(case))))
        assert replica.tally
        for values in outputs:
            replica.tally.add(values)
        replicas = [replica]
    for batch in (batch for each in replicas for batch in each.batches):
        evaluator.release(batch)
    runs = [each.tally.run(each.core) for each in replicas if each.tally]
    return Outcome(events, runs, [each.best_rate for each in replicas if each.tally])


def run(job: Job, plan: AgreementPlan, send: Send) -> None:
    compute = ComputeRun(job, send, threads=1)
    for number, case in enumerate(plan.cases):
        left_s = plan.budget_s - compute.reporter.elapsed_s
        if compute.evidence.cells and left_s < _LEAST_CASE_S:
            compute.evidence.gaps.append(Gap(case=case, cause="time"))
        else:
            deadline = clock.now() + left_s / (len(plan.cases) - number)
            compute.attempt(case, partial(_compare, compute, deadline))
    compute.finish()
