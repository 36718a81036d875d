"""Runs ranks: as one of a launcher's job, or all of them on this node."""

import platform
import secrets
import sys
import time
from collections.abc import Callable

from msgspec.structs import replace

from nodeproof.checks.contract import Loss
from nodeproof.devices import has_module
from nodeproof.model import messages
from nodeproof.model.report import Report, Result, Verdict
from nodeproof.model.text import printable
from nodeproof.model.trouble import Trouble
from nodeproof.runner import local_ranks
from nodeproof.runner.options import Observer, Options
from nodeproof.runner.process import memory_shortage
from nodeproof.runner.supervisor import supervise
from nodeproof.runner.tracker import Tracker
from nodeproof.system import launchers, slurm

_NO_MPI = Trouble(kind="error", detail="MPI is not installed", cure=launchers.MPI_CURE)
_ALONE = Trouble(
    kind="error",
    detail="there is only one rank, so nothing can be measured",
    cure="Give --ranks 2.",
)
_HALTED = Trouble(kind="halted", detail="another rank was lost")
# Rank 0 must be the first to give up, since its report goes down with the job.
_LEAD_S = 2.0
_QUICK_WRITE_S = 0.2


def _rank_job(job: messages.Job, local_rank: int) -> messages.Job:
    return replace(
        job, devices=(job.devices[local_rank % len(job.devices)],) if job.devices else ()
    )


def _note_loss(job: messages.Job, rank: int, event: messages.Event, tracker: Tracker) -> None:
    if isinstance(event, messages.Ended) and event.trouble and not event.trouble.was_told_to_end:
        tracker.lose(job, Loss(event.trouble, rank=rank))


def _without_mpi(
    jobs: list[messages.Job], on_event: Callable[[int, messages.Event], object], options: Options
) -> Trouble | None:
    def hear(task: messages.Task, event: messages.Event) -> Verdict:
        assert isinstance(task, messages.Job) and task.local_rank
        if isinstance(event, messages.Ended) and event.trouble and event.trouble.kind != "stalled":
            options.stop.cause = options.stop.cause or _HALTED
        on_event(task.local_rank.rank, event)
        return "pass"

    socket = f"nodeproof-{secrets.token_hex(16)}"
    placed = [
        replace(job, local_rank=messages.LocalRank(n, len(jobs), socket))
        for n, job in enumerate(jobs)
    ]
    troubles = supervise(placed, hear, options.timeout_s, options.stop, options.pool)
    if options.stop.cause is _HALTED:
        options.stop.cause = None
    return next(filter(None, troubles), None)


def run_here(
    job: messages.Job, tracker: Tracker, hear: Observer, options: Options
) -> Trouble | None:
    """All ranks on this node."""

    def on_event(rank: int, event: messages.Event) -> None:
        _note_loss(job, rank, event, tracker)
        if rank == 0:
            hear(job, event)

    assert job.ranks and job.ranks.count
    jobs, mpiexec = [_rank_job(job, rank) for rank in range(job.ranks.count)], launchers.mpiexec()
    if trouble := options.stop.cause or memory_shortage() or (_ALONE if len(jobs) == 1 else None):
        return trouble
    try:
        if not job.ranks.use_mpi:
            return _without_mpi(jobs, on_event, options)
        if mpiexec and has_module("mpi4py"):
            return local_ranks.launch(mpiexec, jobs, on_event, options)
    except OSError as error:
        return Trouble(kind="error", detail=f"no rank could be started: {error}")
    return _NO_MPI


def run_as_rank(
    job: messages.Job, options: Options, report_of: Callable[[list[Result], int], Report]
) -> Report:
    """Rank 0 gets the report. The others get only its verdict, with no results."""
    tracker, rank, seed = Tracker([job]), launchers.rank(), job.seed
    verdict: Verdict = "incomplete"
    published: list[Report] = []
    next_checkpoint = 0.0

    def current(trouble: Trouble | None = None) -> Report:
        tracker.end(job, trouble)
        return report_of(tracker.results(), seed)

    def hear(task: messages.Task, event: messages.Event) -> Verdict:
        nonlocal rank, seed, verdict, next_checkpoint
        tracker.hear(task, event)
        _note_loss(job, rank, event, tracker)
        if rank == 0:
            options.observe(job, event)
        if isinstance(event, messages.RankJoined):
            rank, seed = event.rank, event.seed
        elif isinstance(event, messages.FinalVerdict):
            verdict = event.verdict
        elif isinstance(event, messages.VerdictRequest):
            published.append(current())
            options.publish(published[0])
        elif isinstance(event, messages.Update) and (now := time.monotonic()) >= next_checkpoint:
            options.checkpoint(current())
            # The report of a large job is slow to write; that may take a tenth of the time.
            spent_s = time.monotonic() - now
            next_checkpoint = now + 10 * spent_s if spent_s > _QUICK_WRITE_S else now
        return published[0].verdict if published else "incomplete"

    trouble: Trouble | None = _NO_MPI
    if rank == 0:
        options.checkpoint(current())
    assert job.ranks
    if has_module("mpi4py") or (not job.ranks.use_mpi and slurm.step()):
        timeout_s = options.timeout_s + (_LEAD_S if rank else 0)
        (trouble,) = supervise(
            [_rank_job(job, launchers.local_rank())], hear, timeout_s, options.stop
        )
    if rank == 0:
        report = published[0] if published else current(trouble)
        options.publish(report)
    else:
        report = replace(report_of([], job.seed), verdict=verdict)
        if trouble and trouble.kind != "interrupted":
            where = f"rank {rank} on {platform.node()} ended at '{trouble.stage}'"
            print(printable(f"nodeproof: {where}: {trouble.detail}"), file=sys.stderr, flush=True)
    if trouble and trouble.kind != "interrupted" and (launchers.size() or 1) > 1:
        # Our exit ends the job. First the others get time to say where they are stuck.
        time.sleep(2 * _LEAD_S if trouble.kind == "stalled" else _LEAD_S / 2)
    return report
