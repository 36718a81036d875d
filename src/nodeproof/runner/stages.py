"""Drives the jobs of one stage, whichever check they belong to."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from nodeproof.checks.contract import Loss
from nodeproof.model.messages import Attempt, Event, Halt, Job, Read, Stage, Task, is_rank
from nodeproof.model.report import Result, Skip
from nodeproof.model.trouble import Trouble
from nodeproof.runner import ranks
from nodeproof.runner.options import Observer, Options
from nodeproof.runner.supervisor import supervise
from nodeproof.runner.tracker import Tracker

# Each may cost a whole timeout. A node that loses more workers has shown enough.
_MOST_LOSSES = 8


def _rest_of(job: Job, attempts: Sequence[Attempt]) -> Job:
    ends = attempts[-1].ends
    # With more than two ends, no one pair can be blamed.
    barred = job.barred | {frozenset(ends)} if len(ends) <= 2 else job.barred
    return replace(job, done=job.done | {one.step for one in attempts}, barred=barred)


def _run_workers(
    tasks: Sequence[Job | Read], tracker: Tracker, hear: Observer, options: Options
) -> None:
    """After a hang or a crash, a fresh worker takes up what is left, if the job has steps."""
    for losses in range(1, _MOST_LOSSES + 1):
        troubles, again = supervise(tasks, hear, options.timeout_s, options.stop, options.pool), []
        for job, trouble in zip(tasks, troubles, strict=True):
            if isinstance(job, Read):
                if trouble and not trouble.was_told_to_end:
                    tracker.lose_watch(job, trouble)
                continue
            attempts = tracker.attempts.pop(job, None)
            if trouble and attempts and not options.stop.cause:
                tracker.lose(job, Loss(trouble, attempts[-1]))
                if losses < _MOST_LOSSES:
                    again.append(_rest_of(job, attempts))
                    continue
                detail = f"given up after {losses} losses"
                trouble = Trouble(kind="error", detail=detail, stage=attempts[-1].step)
            tracker.end(job, trouble)
        if not (tasks := again):
            return


def run_stage(
    stage: Stage, options: Options, on_change: Callable[[list[Result]], None]
) -> list[Result]:
    """`on_change` hears of the results as they stand."""
    jobs = [task for task in stage if isinstance(task, Job)]
    tracker = Tracker(jobs)

    def hear(task: Task, event: Event) -> None:
        tracker.hear(task, event)
        if isinstance(event, Halt) and not options.stop.cause:
            options.stop.cause = Trouble(kind="halted", detail=event.reason)
        on_change(tracker.results())
        options.observe(task, event)

    workers = [task for task in stage if not isinstance(task, Skip) and not is_rank(task)]
    in_turn = [job for job in jobs if job.runs_alone]
    _run_workers([task for task in workers if task not in in_turn], tracker, hear, options)
    for job in in_turn:
        _run_workers([job], tracker, hear, options)
    for job in filter(is_rank, jobs):
        tracker.end(job, ranks.run_here(job, tracker, hear, options))
    skips = (task for task in stage if isinstance(task, Skip))
    skipped = [Result(check=one.check, device="host", evidence=one, finished=True) for one in skips]
    return tracker.results() + skipped
