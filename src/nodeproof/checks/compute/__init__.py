"""Does the node compute real work right, and how fast?"""

from collections.abc import Iterator

from nodeproof.checks.compute import html, model, plan, text
from nodeproof.checks.compute.rules import RULES
from nodeproof.checks.contract import Check, Comparison, Work
from nodeproof.model.quantities import plural
from nodeproof.render.views import Views


def _settings(chosen: model.ComputePlan) -> Iterator[str]:
    match chosen:
        case model.TablePlan(events=events, threads=threads):
            if events:
                yield plural(events, "event")
            if threads != 1:
                yield f"{threads or 'all'} threads"


CHECK: Check[model.ComputePlan, model.ComputeEvidence] = Check(
    name="compute",
    plans=(model.TablePlan, model.AgreementPlan, model.EvaluationPlan),
    evidence=model.ComputeEvidence,
    at_level=plan.level_jobs,
    in_burn_in="once",
    work=Work(f"{__name__}.job", shorten=plan.shortened),
    rules=RULES,
    views=Views(table=text.coverage, digest=text.digest, title="Throughput", blocks=html.blocks),
    comparison=Comparison(_settings),
)
