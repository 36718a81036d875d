"""One device's burn, in its worker."""

import statistics
import time

from nodeproof.checks.burn import cublas
from nodeproof.checks.burn.engines import Multiplier, OwnKernel
from nodeproof.checks.burn.gemm_load import GemmLoad
from nodeproof.checks.burn.model import BurnEvidence, BurnPlan, Phase, Precision, WrongElement
from nodeproof.checks.burn.verifier import COPIES, SLOTS, Verifier
from nodeproof.checks.reporter import Reporter
from nodeproof.devices import open_device
from nodeproof.devices.streams import Stream
from nodeproof.model.errors import DeviceError
from nodeproof.model.messages import Job, Progress, Send
from nodeproof.model.report import Measurement, Params

MOST_POINTS = 256
_MOST_SPOTS = 16
_BATCH_S = 0.25
_UPDATE_S = 2.0
# The first seconds, or this share of a short burn, are the cold ones.
_COLD_S, _COLD_SHARE = 3.0, 0.25
# However long the set-up took, a level burns for this share of its time.
_LEAST_SHARE = 0.3


class _Pace:
    """Rates in a bounded list. When it is full, neighbours are merged."""

    def __init__(self, phase: Phase, cold_s: float) -> None:
        self._phase, self._cold_s = phase, cold_s
        self._interval_s = self._teraflops = 0.0
        self.cold: list[float] = []

    def add(self, teraflops: float, seconds: float, now_s: float) -> None:
        phase = self._phase
        if now_s <= self._cold_s or not self.cold:
            self.cold.append(round(teraflops / seconds, 6))
        self._teraflops += teraflops
        span_s = now_s - (phase.ends_s[-1] if phase.ends_s else 0)
        if span_s < self._interval_s:
            return
        phase.ends_s.append(round(now_s, 4))
        phase.tflops.append(round(self._teraflops / span_s, 6))
        self._teraflops = 0.0
        if len(phase.ends_s) == MOST_POINTS:
            pairs = zip(phase.tflops[::2], phase.tflops[1::2], strict=True)
            phase.ends_s, phase.tflops = (
                phase.ends_s[1::2],
                [round(statistics.fmean(pair), 6) for pair in pairs],
            )
            self._interval_s = now_s / len(phase.ends_s)

    def measurements(self) -> list[Measurement]:
        phase = self._phase
        params: Params = {"precision": phase.precision}
        counted = [
            Measurement(name="mismatches", value=phase.mismatches, unit="count", params=params)
        ]
        if phase.mismatches or phase.proved is False or not phase.tflops:
            return counted
        hot = [
            rate
            for end_s, rate in zip(phase.ends_s, phase.tflops, strict=True)
            if end_s > self._cold_s
        ]
        return [
            *counted,
            Measurement.timed("flops", "TFLOP/s", hot or phase.tflops, params),
            Measurement.timed("first_flops", "TFLOP/s", self.cold, params, comparable=False),
        ]


class BurnRun:
    def __init__(self, job: Job[BurnPlan], send: Send) -> None:
        self._reporter = Reporter(job, send)
        self._plan, self._send, self._seed = job.plan, send, job.seed
        self._evidence, self._paces = BurnEvidence(), list[_Pace]()
        send(Progress("opening the device"))
        self._device = open_device(job.devices[0])
        self._queue = self._device.queue()
        self._verifier = Verifier(self._device, self._queue)
        self._library = None
        if self._device.info.backend == "cuda" and isinstance(self._queue, Stream):
            send(Progress("loading cuBLAS"))
            try:
                self._library = cublas.Library(self._queue)
            except DeviceError as error:
                if error.bad_memory:
                    raise
                self._evidence.no_library = f"{error}. {error.cure}".strip()

    def _precisions(self) -> list[Precision]:
        info = self._device.info
        possible: list[Precision] = ["fp32", "fp64"] if info.has_double else ["fp32"]
        if self._library:
            possible = cublas.precisions(info.architecture)
        self._evidence.unavailable = [one for one in self._plan.precisions if one not in possible]
        return [one for one in self._plan.precisions if one in possible] or possible[:1]

    def _update(self, *, finished: bool = False) -> None:
        measurements = (one for pace in self._paces for one in pace.measurements())
        self._reporter.update(self._evidence, measurements, finished=finished)

    def _hold(self, gemm_load: GemmLoad, phase: Phase, seconds: float, later_s: float) -> None:
        pace = _Pace(phase, min(_COLD_S, _COLD_SHARE * seconds))
        self._paces.append(pace)
        began, now_s, group_s = time.monotonic(), 0.0, COPIES * gemm_load.product_s
        while now_s < seconds:
            self._send(Progress(phase.precision, seconds - now_s + later_s))
            # Whole turns of the kinds of data, which run at different speeds.
            kinds = len(self._plan.data)
            groups = min(SLOTS, kinds * max(1, round(_BATCH_S / group_s / kinds)))
            mismatches = gemm_load.run(groups)
            before_s, now_s = now_s, time.monotonic() - began
            group_s = (now_s - before_s) / groups
            pace.add(groups * COPIES * gemm_load.shape.flops / 1e12, now_s - before_s, now_s)
            phase.products = gemm_load.products
            phase.mismatches += sum(mismatch.wrong for mismatch in mismatches)
            spots = [
                WrongElement(product=m.product, row=m.row, column=m.column, at_s=round(now_s, 1))
                for m in mismatches
            ]
            phase.spots = [*phase.spots, *spots][:_MOST_SPOTS]
            if mismatches or self._reporter.since_update_s > _UPDATE_S:
                self._update()

    def _burn(self, precision: Precision, seconds: float, later_s: float) -> None:
        def beat() -> None:
            self._send(Progress(f"preparing {precision}", seconds + later_s))

        beat()
        multiplier: Multiplier = (
            cublas.Cublas(self._library, precision)
            if self._library
            else OwnKernel(self._device, self._queue, precision)
        )
        gemm_load = GemmLoad(
            self._device, self._queue, self._verifier, multiplier, precision, self._seed
        )
        phase = Phase(precision=precision, engine=multiplier.engine, **gemm_load.shape._asdict())
        phase.proved = gemm_load.prepare(self._plan.data, beat)
        self._evidence.heats.append(phase)
        self._evidence.output_bytes = gemm_load.output_bytes
        self._update()
        if self._plan.includes_setup:
            seconds = max(_LEAST_SHARE * seconds, seconds - self._reporter.elapsed_s)
        self._hold(gemm_load, phase, seconds, later_s)
        gemm_load.release()

    def run(self) -> None:
        precisions = self._precisions()
        each_s = self._plan.duration_s / len(precisions)
        for done, precision in enumerate(precisions, start=1):
            self._burn(precision, each_s, each_s * (len(precisions) - done))
        self._update(finished=True)
