"""Do the links move data intact, and at their rate?"""

from nodeproof.checks.contract import Check, Comparison, Work
from nodeproof.checks.links import html, model, plan, text
from nodeproof.checks.links.model import LinksEvidence, LinksPlan
from nodeproof.checks.links.rules import RULES
from nodeproof.model.quantities import format_size
from nodeproof.render.views import Views

CHECK = Check(
    name="links",
    plans=(LinksPlan,),
    evidence=LinksEvidence,
    at_level=plan.level_jobs,
    in_burn_in="each cycle",
    work=Work(f"{__name__}.job", model.merge, model.lost, shorten=plan.shortened),
    rules=RULES,
    views=Views(table=text.coverage, digest=text.digest, title="Links", blocks=html.blocks),
    comparison=Comparison(
        lambda chosen: [format_size(chosen.size_bytes)] if chosen.size_bytes else []
    ),
)
