"""Does the node compute real work right, and how fast?"""

from collections.abc import Iterator

from nodeproof.checks.compute import html, plan, text
from nodeproof.checks.compute.model import (
    AgreementPlan,
    ComputeEvidence,
    ComputePlan,
    EvaluationPlan,
    TablePlan,
)
from nodeproof.checks.compute.rules import RULES
from nodeproof.checks.contract import Check, Comparison, Work
from nodeproof.model.messages import Job, Send
from nodeproof.model.quantities import plural
from nodeproof.render.views import Views


def _run(job: Job[ComputePlan], send: Send) -> None:
    from nodeproof.checks.compute.job import run

    run(job, send)


def _settings(chosen: ComputePlan) -> Iterator[str]:
    match chosen:
        case TablePlan(events=events, threads=threads):
            if events:
                yield plural(events, "event")
            if threads != 1:
                yield f"{threads or 'all'} threads"


CHECK: Check[ComputePlan, ComputeEvidence] = Check(
    name="compute",
    plans=(TablePlan, AgreementPlan, EvaluationPlan),
    evidence=ComputeEvidence,
    at_level=plan.level_jobs,
    in_burn_in="once",
    work=Work(_run),
    rules=RULES,
    views=Views(table=text.coverage, digest=text.digest, title="Throughput", blocks=html.blocks),
    comparison=Comparison(_settings),
)
