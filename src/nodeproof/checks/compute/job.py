"""What a worker does for each kind of plan."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from nodeproof.checks.compute import agreement, evaluation, table
from nodeproof.checks.compute.kernels import layouts
from nodeproof.checks.compute.model import (
    AgreementPlan,
    Case,
    ComputePlan,
    EvaluationPlan,
    TablePlan,
)
from nodeproof.checks.compute.processes import PROCESSES
from nodeproof.checks.compute.verify import known_events
from nodeproof.devices import compile_ahead
from nodeproof.model.hardware import DeviceInfo
from nodeproof.model.messages import Job, Send

_RUNS: dict[type, Callable[[Job, Any, Send], None]] = {
    TablePlan: table.run,
    AgreementPlan: agreement.run,
    EvaluationPlan: evaluation.run,
}


def run(job: Job[ComputePlan], send: Send) -> None:
    _RUNS[type(job.plan)](job, job.plan, send)


def _compile(case: Case, card: DeviceInfo) -> None:
    layout = layouts.for_card(PROCESSES[case.process], case.precision, card.scratch_bytes)
    compile_ahead(layout.program, card)


def preparations(job: Job[ComputePlan]) -> Iterator[Callable[[], object]]:
    """The largest process takes the longest, so it starts first."""
    match job.plan:
        case TablePlan(processes=names, precisions=precisions):
            cases = [Case(process=one, precision=kind) for one in names for kind in precisions]
        case AgreementPlan():
            cases = list(job.plan.cases)
        case _:
            return
    for name in reversed(PROCESSES):
        if own := [case for case in cases if case.process == name]:
            yield partial(known_events, name, job.seed)
            yield from (partial(_compile, case, job.devices[0]) for case in own)
