"""What a worker does for each kind of plan."""

from collections.abc import Callable
from typing import Any

from nodeproof.checks.compute import agreement, evaluation, table
from nodeproof.checks.compute.model import AgreementPlan, ComputePlan, EvaluationPlan, TablePlan
from nodeproof.model.messages import Job, Send

_RUNS: dict[type, Callable[[Job, Any, Send], None]] = {
    TablePlan: table.run,
    AgreementPlan: agreement.run,
    EvaluationPlan: evaluation.run,
}


def run(job: Job[ComputePlan], send: Send) -> None:
    _RUNS[type(job.plan)](job, job.plan, send)
