"""A slow figure is measured once more before it counts."""

import time
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from nodeproof.checks.registry import WORK
from nodeproof.judge import is_about_speed, sensors
from nodeproof.model.hardware import DeviceInfo
from nodeproof.model.messages import Job, Stage
from nodeproof.model.report import WORST_FIRST, Measurement, Result, Skip

# A longer job has had time enough to show its speed.
_LONGEST_REPEATED_S = 60
# By level, and by whether there are several GPUs.
_ALLOWANCE_S = {
    ("quick", False): 0.6,
    ("quick", True): 0.3,
    ("standard", False): 3.0,
    ("standard", True): 12.0,
}
_LEAST_S, _MOST_S = 0.3, 4.0
_GRAVE = {"fail", "incomplete"}

Judge = Callable[[list[Result]], list[Result]]
Key = tuple[str, str, bool]


def _key(result: Result) -> Key:
    """A skip stands under the host's name, beside any job of the host's."""
    return result.check, result.device, isinstance(result.evidence, Skip)


def _slowness(result: Result) -> int:
    return sum(is_about_speed(finding, result) for finding in result.findings)


def _other_trouble(result: Result) -> int:
    """0 is the worst. The sensors' findings do not count, since their readings are always kept."""
    others = (
        WORST_FIRST.index(one.severity)
        for one in result.findings
        if not is_about_speed(one, result) and one.code not in sensors.CODES
    )
    return min(others, default=WORST_FIRST.index("info"))


def _deserves_a_repeat(result: Result) -> bool:
    return bool(_slowness(result)) and result.finished and result.duration_s <= _LONGEST_REPEATED_S


def _fails_on_speed(result: Result) -> bool:
    """And on nothing else. Under --strict a warning is enough."""
    others = {one.severity for one in result.findings if not is_about_speed(one, result)}
    return result.status in _GRAVE and bool(_slowness(result)) and not others & _GRAVE


def _jobs_of(results: Sequence[Result], stage: Stage) -> list[Job]:
    wanted = {(one.check, one.device) for one in results}
    jobs = (job for job in stage if isinstance(job, Job))
    return [job for job in jobs if any((job.check, name) in wanted for name in job.subject_names)]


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

    def _brief(self, jobs: Sequence[Job], left_s: float) -> list[Job]:
        seconds = min(max(_LEAST_S, left_s), _MOST_S)
        plans = ((job, WORK[job.check].shorten(job.plan, seconds)) for job in jobs)
        return [replace(job, plan=plan) for job, plan in plans if plan]

    def _repeat(self, jobs: Sequence[Job], firsts: list[Result]) -> tuple[list[Result], set[Key]]:
        """The better of two runs, and those that were slow in the second too."""
        if not jobs:
            return firsts, set()
        seconds = {_key(one): one for one in self._run(jobs)}
        together = self._judged([seconds.get(_key(first), first) for first in firsts])
        merged = [
            _merged(first, one) if _key(first) in seconds else one
            for first, one in zip(firsts, together, strict=True)
        ]
        return self._judged(merged), seconds.keys() & map(_key, filter(_slowness, together))

    def confirmed(self, stage: Stage, results: list[Result]) -> list[Result]:
        results = self._judged(results)
        doubted = [one for one in results if _deserves_a_repeat(one)]
        if self._left_s is not None:
            began, jobs = time.monotonic(), self._brief(_jobs_of(doubted, stage), self._left_s)
            results, slow_twice = self._repeat(jobs, results)
            self._left_s -= time.monotonic() - began
            # Rather be late than drain a node for a figure that was measured once.
            slow_once = set(map(_key, doubted)) - slow_twice
            doubted = [one for one in results if _key(one) in slow_once and _fails_on_speed(one)]
        return self._repeat(_jobs_of(doubted, stage), results)[0]
