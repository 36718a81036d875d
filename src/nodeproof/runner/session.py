"""One run, from finding the devices to the judged report."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

from msgspec import structs

from nodeproof.checks.contract import Source
from nodeproof.checks.registry import OBSERVATIONS, SOURCES
from nodeproof.devices import selection
from nodeproof.model.hardware import DeviceInfo
from nodeproof.model.messages import Stage
from nodeproof.model.report import Report, Result
from nodeproof.model.version import VERSION
from nodeproof.reports import judge
from nodeproof.runner.burn_in import InCycle, is_superseded
from nodeproof.runner.concurrent_runs import ConcurrentRuns
from nodeproof.runner.options import Options
from nodeproof.runner.remeasure import confirmed
from nodeproof.runner.stages import run_stage
from nodeproof.runner.supervisor import Stop
from nodeproof.runner.survey import excused_addresses, survey
from nodeproof.runner.telemetry import TelemetryLog
from nodeproof.system import cpus

# Stages run one after another.
Planner = Callable[[Sequence[DeviceInfo]], Iterable[Stage | InCycle]]
Chooser = Callable[[Sequence[str], selection.Surveyed], selection.Selection]

_LAST_LOOK_S = 2.0
_CHECKPOINT_S = 5.0


class Session:
    """`checks` are those of the run. Without any, it takes no snapshots."""

    def __init__(
        self,
        command: str,
        checks: Sequence[str],
        options: Options,
        choose: Chooser,
        level: str | None = None,
    ) -> None:
        self._command, self._options, self._level = command, options, level
        self._started, self._clock = datetime.now(UTC), time.monotonic()
        self._observations = [OBSERVATIONS[name] for name in checks if name in OBSERVATIONS]
        self._log = TelemetryLog(self._sources() if checks else [])
        backends = selection.backends_to_survey(options.device_names)
        surveyed = survey(backends, options, self._log)
        self.chosen = choose(options.device_names, surveyed)
        self._gpu_count = selection.gpu_count(surveyed) if backends else None
        self._log.health.excused = excused_addresses(self._log.health, self.chosen)
        # A run that only reads slows nobody.
        only_reads = len(self._observations) == len(checks)
        self._others = ConcurrentRuns([] if only_reads else self.chosen.devices)
        self._results: list[Result] = []
        self._next_checkpoint = time.monotonic() + (0 if level == "burn-in" else _CHECKPOINT_S)

    def _sources(self) -> list[Source]:
        asked = [source for one in self._observations for source in one.sources]
        return [
            source
            for source in SOURCES.values()
            if source.taken == "always" or (source.taken == "with its check" and source in asked)
            if source.applies(self._options.device_names)
        ]

    def report(self, results: list[Result], seed: int) -> Report:
        log, devices = self._log, self.chosen.devices
        observed = [
            result
            for one in self._observations
            for result in one.results(log.health, devices, log.trouble)
        ]
        unusable = [
            Result(check="devices", device=gpu.device, evidence=gpu, finished=True)
            for gpu in self.chosen.unusable
        ]
        sources = {device.uuid or device.backend for device in devices}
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
                devices=devices,
                limits=self._options.limits,
                gpu_count=self._gpu_count,
                health=log.health,
                readings=[reading for reading in log.readings if reading.source in sources],
                results=observed + results + unusable,
            )
        )

    def _judged(self, results: list[Result]) -> list[Result]:
        checks = {result.check for result in results}
        return [
            one for one in self.report(results, self._options.seed).results if one.check in checks
        ]

    def _on_change(self, running: list[Result]) -> None:
        """A node may die without warning. Until the end, the report on disk is `incomplete`."""
        self._others.poll()
        if time.monotonic() >= self._next_checkpoint:
            unfinished = Result(check=self._level or self._command, device="host")
            results = [*self._results, *running, unfinished]
            self._options.checkpoint(self.report(results, self._options.seed))
            self._next_checkpoint = time.monotonic() + _CHECKPOINT_S

    def _run_stage(self, stage: Stage) -> list[Result]:
        return self._others.watched(
            stage, partial(run_stage, stage, self._options, self._on_change)
        )

    def run(self, planner: Planner) -> Report:
        options, results = self._options, self._results
        with self._others.announced():
            for planned in planner(self.chosen.devices):
                stage, cycle = planned if isinstance(planned, InCycle) else (planned, None)
                self._on_change([])
                new = self._run_stage(stage)
                if cycle:
                    new = self._judged([structs.replace(one, cycle=cycle) for one in new])
                elif not options.stop.cause:
                    new = confirmed(stage, new, self._judged, self._run_stage)
                results[:] = [*(old for old in results if not is_superseded(old, new)), *new]
        if (
            self._level == "burn-in"
            and options.stop.cause
            and not any(one.trouble for one in results)
        ):
            # The signal came between two cycles, and so cut no test short.
            results.append(Result(check=self._level, device="host", trouble=options.stop.cause))
        # The counters matter most when a worker has died. After a signal, we must not linger.
        if options.stop.cause and options.stop.cause.kind == "interrupted":
            options = replace(options, stop=Stop(), timeout_s=min(options.timeout_s, _LAST_LOOK_S))
        options.stop.cause = None
        if results:
            self._log.take("after", options)
        return self.report(results, options.seed)
