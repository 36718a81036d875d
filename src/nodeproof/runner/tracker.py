"""The results of a stage as they stand, from the events of its workers."""

import time
from collections import defaultdict
from collections.abc import Sequence

from nodeproof.checks.contract import Loss
from nodeproof.checks.registry import WORK
from nodeproof.model.messages import Attempt, Event, Job, Read, Snapshot, Task, Update
from nodeproof.model.report import Result
from nodeproof.model.trouble import Trouble
from nodeproof.runner.telemetry import Recorder, unread


class Tracker:
    def __init__(self, jobs: Sequence[Job]) -> None:
        self._started = time.monotonic()
        self._results = {
            (job.check, name): job.result(name) for job in jobs for name in job.subject_names
        }
        self._recorders: dict[str, Recorder] = defaultdict(Recorder)
        self.attempts: dict[Task, list[Attempt]] = defaultdict(list)

    def _merge(self, update: Result) -> None:
        key = update.check, update.device
        earlier = self._results[key]
        merged = self._results[key] = WORK[update.check].merge(earlier, update)
        merged.duration_s = max(earlier.duration_s, update.duration_s)
        merged.load_s = max(earlier.load_s, update.load_s)
        merged.paused_s = max(earlier.paused_s, update.paused_s)

    def hear(self, task: Task, event: Event) -> None:
        if isinstance(event, Update):
            self._merge(event.result)
        elif isinstance(event, Attempt):
            self.attempts[task].append(event)
        elif isinstance(event, Snapshot):
            for sample in event.samples:
                self._recorders[sample.device].add(sample, time.monotonic() - self._started)

    def lose(self, job: Job, loss: Loss) -> None:
        record = WORK[job.check].lost
        assert record, f"{job.check} must say how to record a loss"
        self._merge(record(job, loss))

    def end(self, job: Job, trouble: Trouble | None) -> None:
        # Being told to stop while tidying up takes nothing from a finished test.
        is_harmless = trouble and trouble.was_told_to_end and not trouble.stuck_pid
        for key in ((job.check, name) for name in job.subject_names):
            result = self._results[key]
            result.trouble = None if result.finished and is_harmless else trouble
            self._results[key] = WORK[job.check].conclude(result)

    def lose_watch(self, task: Read, trouble: Trouble) -> None:
        """The rules on sensors would stay silent, so the loss gets a result of its own."""
        lost = Result(check="telemetry", device="host", trouble=unread(task, trouble))
        self._results[lost.check, task.source] = lost

    def results(self) -> list[Result]:
        for result in self._results.values():
            if result.plan and result.device in self._recorders:
                result.telemetry = self._recorders[result.device].telemetry
        return list(self._results.values())
