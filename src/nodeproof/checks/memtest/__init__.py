"""Does the memory hold its data?"""

from collections.abc import Iterator

from nodeproof.checks.contract import Check, Comparison, Work
from nodeproof.checks.memtest import html, plan, text
from nodeproof.checks.memtest.model import MemtestEvidence, MemtestPlan
from nodeproof.checks.memtest.rules import RULES
from nodeproof.model.quantities import format_size
from nodeproof.render.views import Views


def _settings(chosen: MemtestPlan) -> Iterator[str]:
    if size := chosen.size:
        yield format_size(size.bytes) if size.bytes else f"{size.share:.0%} of memory"


CHECK = Check(
    name="memtest",
    plans=(MemtestPlan,),
    evidence=MemtestEvidence,
    at_level=plan.level_jobs,
    in_burn_in="timed",
    work=Work(f"{__name__}.job", shorten=plan.shortened),
    rules=RULES,
    views=Views(
        table=text.coverage,
        digest=text.digest,
        title="Memory",
        blocks=html.blocks,
        details=text.further_mismatches,
    ),
    comparison=Comparison(_settings),
)
