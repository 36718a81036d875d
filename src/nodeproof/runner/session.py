"""One run, from finding the devices to the judged report."""

import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime

from nodeproof.devices import selection
from nodeproof.judge import judge
from nodeproof.model.hardware import DeviceInfo
from nodeproof.model.memtest import MemtestEvidence, MemtestPlan
from nodeproof.model.messages import Event, Job, Task, Update, Watch
from nodeproof.model.report import Report, Result, Skip
from nodeproof.model.trouble import Trouble
from nodeproof.model.version import VERSION
from nodeproof.runner import links
from nodeproof.runner.options import Options
from nodeproof.runner.supervisor import supervise
from nodeproof.runner.survey import look
from nodeproof.system import cpus

# Stages run one after another, and the jobs of one stage at once.
Stage = Sequence[Job | Watch | Skip]
Planner = Callable[[Sequence[DeviceInfo]], Sequence[Stage]]
Chooser = Callable[[Sequence[str], selection.Surveyed], selection.Selection]


def _halts_others(job: Job, result: Result) -> bool:
    found = isinstance(result.evidence, MemtestEvidence) and result.evidence.mismatches > 0
    return (
        found and result.finished and isinstance(job.plan, MemtestPlan) and job.plan.stop_on_error
    )


def _run_stage(stage: Stage, options: Options) -> list[Result]:
    if skips := [skip for skip in stage if isinstance(skip, Skip)]:
        return [
            Result(check=skip.check, device="host", evidence=skip, finished=True) for skip in skips
        ]
    tasks = [task for task in stage if not isinstance(task, Skip)]
    jobs = [task for task in stage if isinstance(task, Job)]
    if jobs and jobs[0].check == "links":
        return links.run(jobs[0], options)
    results = {
        job.devices[0].name: Result(check=job.check, device=job.devices[0].name, plan=job.plan)
        for job in jobs
    }

    def on_event(task: Task, event: Event) -> None:
        if isinstance(task, Job) and isinstance(event, Update):
            results[event.result.device] = event.result
            if _halts_others(task, event.result) and not options.stop.cause:
                detail = f"stopped at the first mismatch, on {event.result.device}"
                options.stop.cause = Trouble(kind="halted", detail=detail)
        options.observe(task, event)

    troubles = dict(
        zip(tasks, supervise(tasks, on_event, options.timeout_s, options.stop), strict=True)
    )
    for job in jobs:
        trouble = troubles[job]
        result = results[job.devices[0].name]
        # Being told to stop while tidying up takes nothing from a finished test.
        stopped = trouble and trouble.kind in ("interrupted", "halted") and not trouble.stuck_pid
        result.trouble = None if result.finished and stopped else trouble
    return list(results.values())


def run(
    command: str,
    planner: Planner,
    options: Options,
    *,
    choose: Chooser,
    level: str | None = None,
) -> Report:
    started, clock = datetime.now(UTC), time.monotonic()
    surveyed, readings = look(selection.backends_to_survey(options.device_names), "before", options)
    chosen = choose(options.device_names, surveyed)
    results = [result for jobs in planner(chosen.devices) for result in _run_stage(jobs, options)]
    results += [
        Result(check="devices", device=gpu.device, evidence=gpu, finished=True)
        for gpu in chosen.unusable
    ]
    # The counters matter most when a worker has died. After a signal, though, we must not linger.
    interrupted = options.stop.cause is not None and options.stop.cause.kind == "interrupted"
    if not interrupted:
        options.stop.cause = None
    readings += look([], "after", options)[1]
    sources = {device.uuid or device.backend for device in chosen.devices}
    return judge(
        Report(
            verdict="incomplete",
            host=cpus.describe_host(),
            command=command,
            level=level,
            version=VERSION,
            started=started.isoformat(timespec="milliseconds"),
            duration_s=round(time.monotonic() - clock, 3),
            seed=options.seed,
            strict=options.strict,
            devices=chosen.devices,
            readings=[reading for reading in readings if reading.source in sources],
            results=results,
        )
    )
