"""Does the node stay right when it is hot?"""

from nodeproof.checks.burn import html, plan, text
from nodeproof.checks.burn.model import BurnEvidence, BurnPlan
from nodeproof.checks.burn.rules import RULES
from nodeproof.checks.contract import Check, Comparison, Work
from nodeproof.render.views import Views

CHECK = Check(
    name="burn",
    plans=(BurnPlan,),
    evidence=BurnEvidence,
    at_level=plan.level_jobs,
    in_burn_in="timed",
    work=Work(f"{__name__}.job", shorten=plan.shortened),
    rules=RULES,
    views=Views(table=text.coverage, digest=text.digest, title="Burn", blocks=html.blocks),
    comparison=Comparison(),
)
