"""What a worker does for each kind of plan."""

from nodeproof.checks.compute import agreement, evaluation, table
from nodeproof.model.compute import AgreementPlan, EvaluationPlan, TablePlan
from nodeproof.model.messages import Job, Send


def run(job: Job, send: Send) -> None:
    if isinstance(job.plan, TablePlan):
        table.run(job, job.plan, send)
    elif isinstance(job.plan, AgreementPlan):
        agreement.run(job, job.plan, send)
    else:
        assert isinstance(job.plan, EvaluationPlan)
        evaluation.run(job, job.plan, send)
