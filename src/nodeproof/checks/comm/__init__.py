"""Do ranks reach each other, and how fast?"""

from nodeproof.checks.comm import html, model, plan, text
from nodeproof.checks.comm.model import CommEvidence, CommPlan, rank_hosts
from nodeproof.checks.comm.rules import RULES
from nodeproof.checks.contract import Check, Comparison, Work
from nodeproof.render.views import Views

CHECK = Check(
    name="comm",
    plans=(CommPlan,),
    evidence=CommEvidence,
    at_level=plan.level_jobs,
    in_burn_in="once",
    work=Work(f"{__name__}.job", model.merge, model.lost, model.conclude),
    rules=RULES,
    views=Views(
        table=text.coverage,
        digest=text.digest,
        title="Communication",
        blocks=html.blocks,
        hosts=lambda result: result.evidence.hosts,
    ),
    comparison=Comparison(rank_hosts=rank_hosts),
)
