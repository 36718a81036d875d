"""Runs the link test. After a hang or a crash, a fresh worker takes up what is left."""

import time

from msgspec.structs import replace

from nodeproof.model.links import LinksEvidence, Loss, keeper
from nodeproof.model.messages import Addendum, Attempt, Event, Job, Task
from nodeproof.model.report import Result
from nodeproof.model.trouble import Trouble
from nodeproof.runner.options import Options
from nodeproof.runner.supervisor import supervise

# Each may cost a whole timeout. A node that loses more has shown enough.
_MOST_LOSSES = 8


class _Collector:
    def __init__(self, job: Job, options: Options) -> None:
        self._options = options
        self.results = {
            device.name: Result(
                check=job.check, device=device.name, plan=job.plan, evidence=LinksEvidence()
            )
            for device in job.devices
        }
        self.attempts: list[Attempt] = []

    def evidence(self, device: str) -> LinksEvidence:
        evidence = self.results[device].evidence
        assert isinstance(evidence, LinksEvidence)
        return evidence

    def _merge(self, addition: Result) -> None:
        whole, part = self.evidence(addition.device), addition.evidence
        assert isinstance(part, LinksEvidence)
        self.results[addition.device].measurements += addition.measurements
        # A fresh worker describes paths again, and a diagnosis adds to its damage.
        known = {(path.source, path.target) for path in whole.paths}
        whole.paths += [path for path in part.paths if (path.source, path.target) not in known]
        diagnosed = [replace(damage, staged_intact=None) for damage in part.damage]
        whole.damage = [old for old in whole.damage if old not in diagnosed] + part.damage
        whole.transfers += part.transfers
        whole.environment |= part.environment

    def __call__(self, task: Task, event: Event) -> None:
        if isinstance(event, Attempt):
            self.attempts.append(event)
        elif isinstance(event, Addendum):
            self._merge(event.result)
        self._options.observe(task, event)


def _run_to_the_end(job: Job, collector: _Collector, options: Options) -> Trouble | None:
    for _ in range(_MOST_LOSSES):
        collector.attempts.clear()
        (trouble,) = supervise([job], collector, options.timeout_s, options.stop)
        if trouble is None or options.stop.cause or not collector.attempts:
            return trouble
        last = collector.attempts[-1]
        loss = Loss(ends=last.ends, step=last.step, trouble=trouble)
        collector.evidence(keeper(last.ends, list(collector.results))).losses.append(loss)
        # With more than two ends, no one pair can be blamed.
        barred = job.barred | {frozenset(last.ends)} if len(last.ends) <= 2 else job.barred
        job = replace(
            job, done=job.done | {step.step for step in collector.attempts}, barred=barred
        )
    return Trouble(kind="error", detail=f"given up after {_MOST_LOSSES} losses", stage=last.step)


def run(job: Job, options: Options) -> list[Result]:
    started, collector = time.monotonic(), _Collector(job, options)
    trouble = _run_to_the_end(job, collector, options)
    duration_s = round(time.monotonic() - started, 3)
    return [
        replace(result, finished=trouble is None, trouble=trouble, duration_s=duration_s)
        for result in collector.results.values()
    ]
