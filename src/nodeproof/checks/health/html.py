"""The kernel log's events. The counters stand with each device, in every report."""

from collections.abc import Iterator, Sequence

from nodeproof.checks.health.model import HealthResult
from nodeproof.model.report import Report
from nodeproof.render.html.page import Block, Table


def blocks(results: Sequence[HealthResult], report: Report) -> Iterator[Block]:
    events = report.health.log.events if report.health.log else []
    lines = [(e.kind, e.address, e.age.replace("_", " "), e.count, e.sample) for e in events]
    headings = ("Event", "PCI address", "When", "Count", "Line")
    yield Table("Events", headings, lines, folded=len(lines) > 8)
