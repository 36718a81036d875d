"""Times each process at each vector width and precision, and checks what was timed."""

from functools import partial
from itertools import product
from math import ceil

from nodeproof.checks.compute.evaluator import Evaluator
from nodeproof.checks.compute.launches import busy_batch, timed
from nodeproof.checks.compute.model import Case, TablePlan
from nodeproof.checks.compute.run import ComputeRun, Outcome
from nodeproof.checks.compute.verify import Known, Tally
from nodeproof.checks.jobs import Sampler
from nodeproof.model.errors import OutOfMemoryError
from nodeproof.model.messages import Job, Progress, Send

_LAUNCH_S = 0.01
_SAMPLE_S = 0.04
_LEAST_SAMPLES, _MOST_SAMPLES = 3, 5
_MOST_REPEATS = 4096
# These stay in a core's L2 cache, so that the shortest kernels show the core and not the memory.
_EVENTS_PER_THREAD = 4096


def _most_events(compute: ComputeRun, plan: TablePlan, known: Known) -> int:
    fitting = plan.batch_bytes // known.momenta[0].nbytes
    threads = compute.evidence.threads
    return min(fitting, threads * _EVENTS_PER_THREAD) if threads else fitting


def _measure(
    compute: ComputeRun, plan: TablePlan, case: Case, evaluator: Evaluator, known: Known
) -> Outcome:
    batch = evaluator.upload(known.momenta)
    tally = Tally(known, (timed(evaluator, batch)[0], 0))
    evaluator.release(batch)
    if plan.events:
        if plan.events > (room := evaluator.room_events()):
            raise OutOfMemoryError(
                f"there is room for {room:,} events, and not for {plan.events:,}",
                cure="Give fewer --events, or stop the other processes that hold this memory.",
            )
        batch = evaluator.upload_repeated(known.momenta, plan.events)
        values, seconds = timed(evaluator, batch)
        tally.add(values)
    else:
        most = _most_events(compute, plan, known)
        batch, seconds = busy_batch(evaluator, known, most, _LAUNCH_S, tally.add)

    def measure(_: int) -> float:
        nonlocal seconds
        compute.send(Progress(str(case)))
        values, seconds = timed(evaluator, batch, min(ceil(_SAMPLE_S / seconds), _MOST_REPEATS))
        tally.add(values)
        return batch.events / seconds

    most_samples = _LEAST_SAMPLES if seconds > _SAMPLE_S else _MOST_SAMPLES
    rates = Sampler(_LEAST_SAMPLES, most_samples).run(measure)
    evaluator.release(batch)
    return Outcome(batch.events, [tally.run()], rates)


def run(job: Job, plan: TablePlan, send: Send) -> None:
    compute = ComputeRun(job, send, plan.threads)
    if compute.is_host:
        compute.evidence.threads = plan.threads or compute.info.cores
    levels = plan.levels if compute.is_host else [None]
    for process, precision, level in product(plan.processes, plan.precisions, levels):
        case = Case(process=process, precision=precision, simd=level)
        compute.attempt(case, partial(_measure, compute, plan))
    compute.finish()
