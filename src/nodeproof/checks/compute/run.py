"""What the table and the search for corruption share: one device, its kernels and its result."""

import os
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from nodeproof.checks.compute import simd
from nodeproof.checks.compute.evaluator import Evaluator
from nodeproof.checks.compute.model import Case, Cell, ComputeEvidence, Gap, Run
from nodeproof.checks.compute.verify import Known, digest, known_events
from nodeproof.checks.jobs import Reporter
from nodeproof.devices import open_device
from nodeproof.devices.host import HostDevice
from nodeproof.devices.protocol import Device
from nodeproof.model.errors import DeviceError
from nodeproof.model.hardware import DeviceInfo
from nodeproof.model.messages import Job, Progress, Send
from nodeproof.model.report import Measurement
from nodeproof.system import cpus


class Outcome(NamedTuple):
    batch_events: int
    runs: list[Run]
    # In events a second.
    rates: Sequence[float]


def cores_of(info: DeviceInfo) -> list[int]:
    """All that we may run on, even where a quota lets only a few run at once."""
    if info.name == "host":
        return sorted(os.sched_getaffinity(0))
    domains = (domain for domain in cpus.domains() if info.name == f"host:{domain.node}")
    return [core for domain in domains for core in domain.cpus]


def _open(info: DeviceInfo, threads: int | None) -> Device:
    if info.backend != "host":
        return open_device(info)
    if threads != 1:
        return HostDevice(info, threads=threads)
    device = HostDevice(info, solo=True)
    os.sched_setaffinity(0, cores_of(info))
    return device


class ComputeRun:
    def __init__(self, job: Job, send: Send, threads: int | None) -> None:
        """On the host, None is a thread on every core, and 1 is whichever thread launches."""
        self._job, self.send, self.reporter = job, send, Reporter(job, send)
        self.info = job.devices[0]
        self.is_host = self.info.backend == "host"
        self.evidence = ComputeEvidence()
        self._measurements: list[Measurement] = []
        send(Progress("opening the device"))
        self.device = _open(self.info, threads)

    def _lack(self, case: Case) -> str:
        if case.precision == "double" and not self.info.has_double:
            return "the device has no double precision"
        if self.is_host and case.simd and case.simd not in simd.available():
            return f"this CPU lacks {case.simd}"
        return ""

    def build(self, case: Case) -> Evaluator | None:
        """None leaves a gap in the evidence that says why."""
        if lack := self._lack(case):
            self.evidence.gaps.append(Gap(case=case, cause="unsupported", detail=lack))
            return None
        self.send(Progress(f"compiling {case}"))
        try:
            return Evaluator(self.device, case.process, case.precision, case.simd)
        except DeviceError as error:
            if error.bad_memory:
                raise
            detail = " ".join(str(error).split())
            gap = Gap(case=case, cause="refused", detail=detail, cure=error.cure)
            self.evidence.gaps.append(gap)
            return None

    def attempt(self, case: Case, work: Callable[[Case, Evaluator, Known], Outcome]) -> None:
        began = time.monotonic()
        if evaluator := self.build(case):
            build_s, case = time.monotonic() - began, replace(case, simd=evaluator.simd)
            self.send(Progress(str(case)))
            if known := known_events(case.process, self._job.seed):
                outcome = work(case, evaluator, known)
                cell = Cell(
                    case=case,
                    compiler=evaluator.compiler,
                    build_s=round(build_s, 3),
                    events_digest=digest(known.momenta),
                    batch_events=outcome.batch_events,
                    runs=outcome.runs,
                )
                self._record(cell, outcome.rates)
                # The host's cores all add to it at once.
                self.reporter.load_s += evaluator.load_s / max(1, len(outcome.runs))
            else:
                self.evidence.gaps.append(Gap(case=case, cause="reference"))
            evaluator.close()
        self.reporter.update(self.evidence, self._measurements)

    def _record(self, cell: Cell, rates: Sequence[float]) -> None:
        self.evidence.cells.append(cell)
        if rates and all(run.is_sound(cell.case.precision) for run in cell.runs):
            rate = Measurement.timed("throughput", "events/s", rates, cell.case.params)
            self._measurements.append(rate)

    def finish(self) -> None:
        self.reporter.update(self.evidence, self._measurements, finished=True)
        self.device.close()
