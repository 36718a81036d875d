"""The health's part of the summary, and the kernel log's part of the page."""

from collections.abc import Iterator, Sequence

from nodeproof.checks.health.model import HealthResult
from nodeproof.model.health import Health
from nodeproof.model.quantities import plural
from nodeproof.model.report import Report
from nodeproof.render.html.page import Block, Table
from nodeproof.render.text import Line, status_table


def _parts_read(health: Health) -> Iterator[str]:
    states = (one for snapshot in health.gpus[:1] for one in snapshot.gpus)
    if gpus := sum(one.address not in health.excused for one in states):
        yield plural(gpus, "GPU")
    for state in health.host[:1]:
        if state.amd_ras:
            yield plural(len(state.amd_ras), "AMD GPU")
        if state.edac:
            yield "host ECC"
        if state.ports:
            yield plural(len(state.ports), "port")
    if health.log and not health.log.unreadable:
        yield f"{plural(health.log.lines, 'line')} of kernel log"


def what_was_read(health: Health) -> str:
    return ", ".join(_parts_read(health)) or "nothing"


def _row(result: HealthResult, health: Health) -> tuple[str, ...]:
    address = result.evidence.address
    states = (one for snapshot in health.gpus[:1] for one in snapshot.gpus)
    state = next((one for one in states if one.address == address), None)
    if not (address and state):
        return (result.device, result.status, "", "", "", "")
    figures = (state.temperature_c, state.ecc_corrected, state.ecc_uncorrected)
    shown = ("-" if figure is None else f"{figure:,.0f}" for figure in figures)
    return (result.device, result.status, state.model or "", *shown)


def coverage(results: Sequence[HealthResult], report: Report) -> Iterator[Line]:
    if len(results) > 1:
        headings = ("Health", "status", "model", "C", "ECC fixed", "lost")
        yield from status_table(headings, [_row(one, report.health) for one in results], (3, 4, 5))
    yield Line(f"Read: {what_was_read(report.health)}")


def blocks(results: Sequence[HealthResult], report: Report) -> Iterator[Block]:
    events = report.health.log.events if report.health.log else []
    lines = [(e.kind, e.address, e.age.replace("_", " "), e.count, e.sample) for e in events]
    headings = ("Event", "PCI address", "When", "Count", "Line")
    yield Table("Events", headings, lines, folded=len(lines) > 8)
