"""A slow figure is measured once more before it counts."""

import time
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from nodeproof.checks.registry import WORK
from nodeproof.judge import is_about_speed
from nodeproof.model.hardware import DeviceInfo
from nodeproof.model.messages import Job, Stage
from nodeproof.model.report import WORST_FIRST, Measurement, Result

# A longer job has had time enough to show its speed.
_LONGEST_REPEATED_S = 60
# By level, and by whether there are several GPUs.
_ALLOWANCE_S = {
    ("quick", False): 0.5,
    ("quick", True): 0.5,
    ("standard", False): 3.0,
    ("standard", True): 12.0,
}
_LEAST_S, _MOST_S = 0.5, 4.0

Judge = Callable[[list[Result]], list[Result]]


def _slowness(result: Result) -> int:
    return sum(is_about_speed(finding, result) for finding in result.findings)


def _other_trouble(result: Result) -> int:
    """0 is the worst."""
    others = (f for f in result.findings if not is_about_speed(f, result))
    return min((WORST_FIRST.index(f.severity) for f in others), default=len(WORST_FIRST) - 1)


def _better(one: Measurement, other: Measurement) -> Measurement:
    return (max if one.is_rate else min)(one, other, key=lambda entry: entry.value)


def _merged(first: Result, second: Result) -> Result:
    """Whatever else either run found stands. A brief run does not replace a whole one's record."""
    is_brief = second.plan != first.plan
    kept, other = sorted(
        (first, second), key=lambda one: (_other_trouble(one), 0 if is_brief else _slowness(one))
    )
    others = {(entry.name, *entry.params.items()): entry for entry in other.measurements}
    measurements = [
        _better(entry, others.get((entry.name, *entry.params.items()), entry))
        if entry.is_timed
        else entry
        for entry in kept.measurements
    ]
    return replace(kept, measurements=measurements, repeated=True, telemetry=first.telemetry)


class Remeasurer:
    """A level gives all its second measurements one allowance of time."""

    def __init__(
        self,
        judged: Judge,
        run: Callable[[Stage], list[Result]],
        level: str | None,
        devices: Sequence[DeviceInfo],
    ) -> None:
        self._judged, self._run = judged, run
        has_several = sum(device.is_gpu for device in devices) > 1
        self._left_s = _ALLOWANCE_S.get((level or "", has_several))

    def _brief(self, job: Job) -> Job:
        if self._left_s is None:
            return job
        seconds = min(max(_LEAST_S, self._left_s), _MOST_S)
        return replace(job, plan=WORK[job.check].shorten(job.plan, seconds))

    def confirmed(self, stage: Stage, results: list[Result]) -> list[Result]:
        firsts = {(result.check, result.device): result for result in self._judged(results)}
        slow = {
            key
            for key, one in firsts.items()
            if _slowness(one) and one.finished and one.duration_s <= _LONGEST_REPEATED_S
        }
        jobs = (job for job in stage if isinstance(job, Job))
        again = [
            job for job in jobs if any((job.check, name) in slow for name in job.subject_names)
        ]
        if not again:
            return results
        began = time.monotonic()
        seconds = {(one.check, one.device): one for one in self._run(list(map(self._brief, again)))}
        if self._left_s is not None:
            self._left_s -= time.monotonic() - began
        together = self._judged([seconds.get(key, first) for key, first in firsts.items()])
        return [
            _merged(first, one) if key in seconds else one
            for (key, first), one in zip(firsts.items(), together, strict=True)
        ]
