"""A slow figure is measured once more before it counts."""

from collections.abc import Callable

from msgspec.structs import replace

from nodeproof.judge import is_about_speed
from nodeproof.model.messages import Job, Stage
from nodeproof.model.report import WORST_FIRST, Measurement, Result

# A longer job has had time enough to show its speed.
_LONGEST_REPEATED_S = 60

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
    """Whatever else either run found stands."""
    kept, other = sorted((first, second), key=lambda one: (_other_trouble(one), _slowness(one)))
    others = {(entry.name, *entry.params.items()): entry for entry in other.measurements}
    measurements = [
        _better(entry, others.get((entry.name, *entry.params.items()), entry))
        if entry.is_timed
        else entry
        for entry in kept.measurements
    ]
    return replace(kept, measurements=measurements, repeated=True, telemetry=first.telemetry)


def confirmed(
    stage: Stage, results: list[Result], judged: Judge, run: Callable[[Stage], list[Result]]
) -> list[Result]:
    firsts = {(result.check, result.device): result for result in judged(results)}
    slow = {
        name
        for name, one in firsts.items()
        if _slowness(one) and one.finished and one.duration_s <= _LONGEST_REPEATED_S
    }

    again = [
        job
        for job in stage
        if isinstance(job, Job) and any((job.check, name) in slow for name in job.subject_names)
    ]
    if not again:
        return results
    seconds = {(result.check, result.device): result for result in run(again)}
    together = judged([seconds.get(name, first) for name, first in firsts.items()])
    return [
        _merged(firsts[key], one) if (key := (one.check, one.device)) in seconds else one
        for one in together
    ]
