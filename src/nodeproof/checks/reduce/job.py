"""Sums the array on one device with each kernel, and records every answer."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import msgspec

from nodeproof.checks.jobs import Reporter, Sampler
from nodeproof.checks.reduce import model, programs
from nodeproof.checks.reduce.array import Array, Part
from nodeproof.checks.reduce.golden import Golden, golden_sum
from nodeproof.checks.reduce.reducer import MOST_RUNS, Reducer
from nodeproof.devices import compile_ahead, open_device
from nodeproof.devices.payload import program_for
from nodeproof.devices.protocol import Device
from nodeproof.kernels import run_store
from nodeproof.model.messages import Job, Progress, Send
from nodeproof.model.report import Measurement, Params
from nodeproof.model.seeds import key_for

_SAMPLES = 15
# A worker that waits for another's golden sum tells of no progress, so that wait must be short.
_MOST_SHARED_ELEMENTS = 2**28
# A sample repeats the sum for about this long, so that its two time stamps weigh nothing.
_SAMPLE_S = 0.002
# A clock may be too coarse for an empty sum.
_LEAST_S = 1e-9


class _Timing(NamedTuple):
    series: model.Series
    first_s: float
    samples_s: list[float]
    load_s: float


def _time(
    reducer: Reducer,
    name: model.KernelName,
    parts: Sequence[Part],
    plan: model.ReducePlan,
    send: Send,
) -> _Timing:
    reducer.warm_up(parts)
    batches = [first := reducer.run(parts, 1)]

    def measure(_: int) -> float:
        send(Progress(f"{name} sum"))
        runs = int(_SAMPLE_S / max(batches[-1].seconds_per_run, _LEAST_S))
        batches.append(reducer.run(parts, min(max(1, runs), MOST_RUNS)))
        return batches[-1].seconds_per_run

    # A naive run on many cores can take seconds. Then the first is the only one.
    least = 1 if name == "tuned" else 0
    samples = Sampler(least, _SAMPLES, plan.budget_s - first.seconds_per_run).run(measure)
    answers = Counter(value for batch in batches for value in batch.sums)
    found = [model.Answer(value=value, runs=runs) for value, runs in answers.most_common()]
    load_s = sum(batch.seconds_per_run * len(batch.sums) for batch in batches)
    series = model.Series(kernel=name, answers=found)
    return _Timing(series, first.seconds_per_run, samples or [first.seconds_per_run], load_s)


def _measurements(
    timing: _Timing, plan: model.ReducePlan, evidence: model.ReduceEvidence
) -> list[Measurement]:
    series, wrong = timing.series, evidence.wrong(timing.series)
    params: Params = {"elements": plan.elements, "dtype": plan.dtype, "kernel": series.kernel}
    value = (wrong or series.answers)[0].value
    found = [Measurement(name="sum", value=value, unit="count", params=params)]
    if wrong or len(series.answers) > 1:
        return found  # The time of wrong work means nothing.
    samples = [max(seconds, _LEAST_S) for seconds in timing.samples_s]
    rates = [plan.size_bytes / seconds / 1e9 for seconds in samples]
    found.append(Measurement.timed("time", "us", [1e6 * seconds for seconds in samples], params))
    found.append(Measurement.timed("bandwidth", "GB/s", rates, params))
    if plan.memory == "managed" and series.kernel == "tuned":
        first_us = 1e6 * timing.first_s
        found.append(Measurement(name="first_touch", value=first_us, unit="us", params=params))
    return found


def _golden(job: Job[model.ReducePlan], on_progress: Callable[[float], None]) -> Golden:
    plan, key = job.plan, key_for(job.seed, "reduce")
    make = partial(golden_sum, plan, key, on_progress)
    if plan.elements > _MOST_SHARED_ELEMENTS:
        return make()
    shared = run_store.once(f"golden {key} {plan}", lambda: msgspec.json.encode(make()))
    return msgspec.json.decode(shared, type=Golden)


def preparations(job: Job[model.ReducePlan]) -> Iterator[Callable[[], object]]:
    plan, card = job.plan, job.devices[0]
    yield partial(compile_ahead, program_for(programs.formula_for(plan.dtype, plan.fill)), card)
    yield partial(compile_ahead, programs.tuned(plan.dtype), card)
    if plan.elements <= _MOST_SHARED_ELEMENTS:
        yield partial(_golden, job, lambda share: None)


class _Run:
    def __init__(self, job: Job, plan: model.ReducePlan, send: Send) -> None:
        self._job, self._plan, self._send = job, plan, send
        self._reporter = Reporter(job, send)
        self._measurements: list[Measurement] = []
        self.evidence = model.ReduceEvidence(bound=programs.bound(plan))

    def update(self, *, finished: bool = False) -> None:
        self._reporter.update(self.evidence, self._measurements, finished=finished)

    def test(self, device: Device) -> None:
        plan, evidence, send = self._plan, self.evidence, self._send
        key = key_for(self._job.seed, "reduce")
        array = Array(device, plan, key)
        for _ in array.fill():
            send(Progress("filling the array"))
        evidence.buffers = len(array.parts)
        evidence.golden, evidence.golden_s = _golden(
            self._job, lambda share: send(Progress(f"golden sum, {share:.0%}"))
        )
        # The tuned kernel is first, so the first touch of managed memory is its own.
        names: tuple[model.KernelName, ...] = ("tuned", "naive") if plan.with_naive else ("tuned",)
        for name in names:
            send(Progress(f"{name} sum"))
            reducer = Reducer(device, plan.dtype, name, key_for(self._job.seed, "reduce", name))
            timing = _time(reducer, name, array.parts, plan, send)
            evidence.series.append(timing.series)
            self._reporter.load_s += timing.load_s
            self._measurements += _measurements(timing, plan, evidence)
            self.update()
            reducer.close()
        if any(map(evidence.wrong, evidence.series)):
            send(Progress("inspecting the array"))
            evidence.damage, evidence.inspected = array.damage(), True
        self.update(finished=True)
        array.close()


def run(job: Job[model.ReducePlan], send: Send) -> None:
    plan, info = job.plan, job.devices[0]
    sums = _Run(job, plan, send)
    if model.is_float(plan.dtype) and not info.has_double:
        sums.evidence.unsupported = "floats are added in double precision, which this device lacks"
        sums.update(finished=True)
        return
    send(Progress("opening the device"))
    device = open_device(info)
    sums.test(device)
    device.close()
