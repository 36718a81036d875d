"""One device's burn, in its worker."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count
from typing import NamedTuple

from nodeproof.checks.burn import cublas, verifier
from nodeproof.checks.burn.engines import Multiplier, OwnKernel, program_for
from nodeproof.checks.burn.gemm_load import GemmLoad
from nodeproof.checks.burn.model import BurnEvidence, BurnPlan, Phase, Precision, WrongElement
from nodeproof.checks.burn.verifier import COPIES, SLOTS, Verifier
from nodeproof.checks.jobs import Reporter
from nodeproof.devices import compile_ahead, open_device
from nodeproof.devices.protocol import Queue
from nodeproof.devices.streams import Stream
from nodeproof.model.errors import DeviceError
from nodeproof.model.messages import Job, Progress, Send
from nodeproof.model.report import Measurement, Params
from nodeproof.model.series import BoundedSeries
from nodeproof.system import clock

MOST_POINTS = 256
_MOST_SPOTS = 16
_BATCH_S = 0.25
_UPDATE_S = 2.0
# The first seconds, or this share of a short burn, are the cold ones.
_COLD_S, _COLD_SHARE = 3.0, 0.25
# However long the set-up took, a level burns for this share of its time.
_LEAST_SHARE = 0.3


class _Batch(NamedTuple):
    teraflops: float
    seconds: float
    end_s: float

    def then(self, later: "_Batch") -> "_Batch":
        return _Batch(self.teraflops + later.teraflops, self.seconds + later.seconds, later.end_s)


class _Rates:
    def __init__(self, phase: Phase, cold_s: float) -> None:
        self._phase, self._cold_s, self._cold = phase, cold_s, list[float]()
        self._series, self._steps = BoundedSeries(MOST_POINTS, _Batch.then), count()

    def add(self, batch: _Batch) -> None:
        if batch.end_s <= self._cold_s or not self._cold:
            self._cold.append(round(batch.teraflops / batch.seconds, 6))
        self._series.add(next(self._steps), batch)

    def measurements(self) -> Iterator[Measurement]:
        """Brings the phase's own series up to date too."""
        phase = self._phase
        phase.ends_s = [round(one.end_s, 4) for one in self._series.points]
        phase.tflops = [round(one.teraflops / one.seconds, 6) for one in self._series.points]
        params: Params = {"precision": phase.precision}
        yield Measurement(name="mismatches", value=phase.mismatches, unit="count", params=params)
        if phase.tflops and not phase.mismatches and phase.proved is not False:
            hot = phase.tflops[bisect_right(phase.ends_s, self._cold_s) :]
            yield Measurement.timed("flops", "TFLOP/s", hot or phase.tflops, params)
            yield Measurement.timed("first_flops", "TFLOP/s", self._cold, params, comparable=False)


def preparations(job: Job[BurnPlan]) -> Iterator[Callable[[], object]]:
    card = job.devices[0]
    yield partial(compile_ahead, verifier.PROGRAM, card)
    if card.backend == "cuda":
        yield cublas.load  # A first read of its 500 MB from the disk can take seconds.
    yield partial(compile_ahead, program_for("float"), card)


class BurnRun:
    def __init__(self, job: Job[BurnPlan], send: Send) -> None:
        self._reporter = Reporter(job, send)
        self._plan, self._send, self._seed = job.plan, send, job.seed
        self._evidence, self._rates = BurnEvidence(), list[_Rates]()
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
        measurements = (one for rates in self._rates for one in rates.measurements())
        self._reporter.update(self._evidence, measurements, finished=finished)

    def _hold(self, load: GemmLoad, phase: Phase, seconds: float, later_s: float) -> None:
        rates = _Rates(phase, min(_COLD_S, _COLD_SHARE * seconds))
        self._rates.append(rates)
        began, now_s, group_s = clock.now(), 0.0, COPIES * load.product_s
        while now_s < seconds:
            self._send(Progress(phase.precision, seconds - now_s + later_s))
            # Whole turns of the kinds of data, which run at different speeds.
            kinds = len(self._plan.data)
            groups = min(SLOTS, kinds * max(1, round(_BATCH_S / group_s / kinds)))
            before_s, paused_s = now_s, clock.paused_s()
            mismatches = load.run(groups)
            now_s = clock.now() - began
            if clock.paused_s() == paused_s:
                group_s = (now_s - before_s) / groups
                rates.add(
                    _Batch(groups * COPIES * load.shape.flops / 1e12, now_s - before_s, now_s)
                )
            self._reporter.load_s += now_s - before_s
            phase.products = load.products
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
        load = GemmLoad(
            self._device, self._queue, self._verifier, multiplier, precision, self._seed
        )
        phase = Phase(precision=precision, engine=multiplier.engine, **load.shape._asdict())
        load.prepare(self._plan.data, beat)
        self._evidence.heats.append(phase)
        self._evidence.output_bytes = load.output_bytes

        def prove(queue: Queue) -> None:
            phase.proved = load.prove(queue)

        with ThreadPoolExecutor(1) as prover:
            proof = prover.submit(prove, self._device.queue())
            # A card need not wait for the host's proof. The host's own load would slow it.
            if self._device.info.shares_host_memory:
                proof.result()
            self._update()
            if self._plan.includes_setup:
                seconds = max(_LEAST_SHARE * seconds, seconds - self._reporter.elapsed_s)
            self._hold(load, phase, seconds, later_s)
            proof.result()
        load.release()

    def run(self) -> None:
        precisions = self._precisions()
        each_s = self._plan.duration_s / len(precisions)
        for done, precision in enumerate(precisions, start=1):
            self._burn(precision, each_s, each_s * (len(precisions) - done))
        self._update(finished=True)
        if self._library:
            self._library.close()
        self._device.close()


def run(job: Job[BurnPlan], send: Send) -> None:
    BurnRun(job, send).run()
