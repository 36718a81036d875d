"""One run, from finding the devices to the judged report."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from nodeproof.devices import selection
from nodeproof.judge import judge
from nodeproof.model.hardware import DeviceInfo
from nodeproof.model.memtest import MemtestEvidence, MemtestPlan
from nodeproof.model.messages import Event, Job, Task, Update, Watch
from nodeproof.model.report import Report, Result, Skip
from nodeproof.model.trouble import Trouble
from nodeproof.model.version import VERSION
from nodeproof.runner import comm, links
from nodeproof.runner.options import Options
from nodeproof.runner.supervisor import Stop, supervise
from nodeproof.runner.survey import look
from nodeproof.system import cpus

# Stages run one after another, and the jobs of one stage at once.
Stage = Sequence[Job | Watch | Skip]
Planner = Callable[[Sequence[DeviceInfo]], Sequence[Stage]]
Chooser = Callable[[Sequence[str], selection.Surveyed], selection.Selection]

_LAST_LOOK_S = 2.0
# Checks whose one job needs more than one worker.
_DRIVERS = {"links": links.run, "comm": comm.run}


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
    if jobs and jobs[0].check in _DRIVERS:
        return _DRIVERS[jobs[0].check](jobs[0], options)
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


class Session:
    """The devices of one run, and what its report says besides the results."""

    def __init__(
        self, command: str, options: Options, choose: Chooser, level: str | None = None
    ) -> None:
        self._command, self._options, self._level = command, options, level
        self._started, self._clock = datetime.now(UTC), time.monotonic()
        backends = selection.backends_to_survey(options.device_names)
        # Every rank of a job would read the same counters.
        surveyed, self.readings = look(backends, None if command == "comm" else "before", options)
        self.chosen = choose(options.device_names, surveyed)

    def report(self, results: list[Result], seed: int) -> Report:
        unusable = [
            Result(check="devices", device=gpu.device, evidence=gpu, finished=True)
            for gpu in self.chosen.unusable
        ]
        sources = {device.uuid or device.backend for device in self.chosen.devices}
        return judge(
            Report(
                verdict="incomplete",
                host=cpus.describe_host(),
                command=self._command,
                level=self._level,
                version=VERSION,
                started=self._started.isoformat(timespec="milliseconds"),
                duration_s=round(time.monotonic() - self._clock, 3),
                seed=seed,
                strict=self._options.strict,
                devices=self.chosen.devices,
                readings=[reading for reading in self.readings if reading.source in sources],
                results=results + unusable,
            )
        )


def run(
    command: str, planner: Planner, options: Options, *, choose: Chooser, level: str | None = None
) -> Report:
    session = Session(command, options, choose, level)
    stages = planner(session.chosen.devices)
    results = [result for stage in stages for result in _run_stage(stage, options)]
    # The counters matter most when a worker has died. After a signal, though, we must not linger.
    if options.stop.cause and options.stop.cause.kind == "interrupted":
        options = replace(options, stop=Stop(), timeout_s=min(options.timeout_s, _LAST_LOOK_S))
    options.stop.cause = None
    session.readings += look([], "after", options)[1]
    return session.report(results, options.seed)
