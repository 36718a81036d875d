"""Proves on each device that the memory tests find planted faults."""

from nodeproof.checks.contract import Check, Comparison, Work
from nodeproof.checks.memtest.selftest import text
from nodeproof.checks.memtest.selftest.model import SelftestEvidence, SelftestPlan
from nodeproof.checks.memtest.selftest.rules import RULES
from nodeproof.render.overview import figure_ranges
from nodeproof.render.views import Views

CHECK = Check(
    name="selftest",
    plans=(SelftestPlan,),
    evidence=SelftestEvidence,
    at_level=None,
    in_burn_in="once",
    work=Work(f"{__name__}.job"),
    rules=RULES,
    views=Views(table=text.coverage, digest=figure_ranges, title="Selftest", blocks=text.blocks),
    comparison=Comparison(),
)
