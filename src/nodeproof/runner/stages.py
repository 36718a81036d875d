"""Runs one stage: jobs that run at once, and any watch on their sensors."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence

from nodeproof.model.memtest import MemtestEvidence, MemtestPlan
from nodeproof.model.messages import Event, Job, Sampled, Task, Update, Watch
from nodeproof.model.report import Result, Skip
from nodeproof.model.trouble import Trouble
from nodeproof.runner import comm, links
from nodeproof.runner.options import Options
from nodeproof.runner.supervisor import supervise
from nodeproof.runner.telemetry import Recorder

Stage = Sequence[Job | Watch | Skip]

# Checks whose one job needs more than one worker.
_DRIVERS = {"links": links.run, "comm": comm.run}


def _halts_others(job: Job, result: Result) -> bool:
    found = isinstance(result.evidence, MemtestEvidence) and result.evidence.mismatches > 0
    return (
        found and result.finished and isinstance(job.plan, MemtestPlan) and job.plan.stop_on_error
    )


def run_stage(
    stage: Stage, options: Options, on_change: Callable[[list[Result]], None]
) -> list[Result]:
    """`on_change` hears of the results as they stand."""
    if skips := [skip for skip in stage if isinstance(skip, Skip)]:
        return [
            Result(check=one.check, device="host", evidence=one, finished=True) for one in skips
        ]
    tasks = [task for task in stage if not isinstance(task, Skip)]
    jobs = [task for task in stage if isinstance(task, Job)]
    if jobs and jobs[0].check in _DRIVERS:
        return _DRIVERS[jobs[0].check](jobs[0], options)
    results = {
        job.devices[0].name: Result(check=job.check, device=job.devices[0].name, plan=job.plan)
        for job in jobs
    }
    recorders: dict[str, Recorder] = defaultdict(Recorder)
    started = time.monotonic()

    def current() -> list[Result]:
        for name, recorder in recorders.items():
            results[name].telemetry = recorder.telemetry
        return list(results.values())

    def on_event(task: Task, event: Event) -> None:
        if isinstance(task, Job) and isinstance(event, Update):
            results[event.result.device] = event.result
            if _halts_others(task, event.result) and not options.stop.cause:
                detail = f"stopped at the first mismatch, on {event.result.device}"
                options.stop.cause = Trouble(kind="halted", detail=detail)
        for sample in event.samples if isinstance(event, Sampled) else ():
            recorders[sample.device].add(sample, time.monotonic() - started)
        on_change(current())
        options.observe(task, event)

    troubles = dict(
        zip(tasks, supervise(tasks, on_event, options.timeout_s, options.stop), strict=True)
    )
    for job in jobs:
        trouble, result = troubles[job], results[job.devices[0].name]
        # Being told to stop while tidying up takes nothing from a finished test.
        stopped = trouble and trouble.kind in ("interrupted", "halted") and not trouble.stuck_pid
        result.trouble = None if result.finished and stopped else trouble
    return current()
