"""Do ranks reach each other, and how fast?"""

from nodeproof.checks.comm import html, plan, text, updates
from nodeproof.checks.comm.model import CommEvidence, CommPlan, rank_hosts
from nodeproof.checks.comm.rules import RULES
from nodeproof.checks.contract import Check, Comparison, Work
from nodeproof.model.messages import Job, Send
from nodeproof.render.views import Views


def _run(job: Job[CommPlan], send: Send) -> None:
    from nodeproof.checks.comm.job import RankRun

    RankRun(job, send).run()


CHECK = Check(
    name="comm",
    plans=(CommPlan,),
    evidence=CommEvidence,
    at_level=plan.level_jobs,
    in_burn_in="once",
    work=Work(_run, updates.merge, updates.lost, updates.conclude),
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
