"""The health's part of the summary."""

from collections.abc import Iterator, Sequence

from nodeproof.model.health import Health, HealthEvidence
from nodeproof.model.quantities import plural
from nodeproof.model.report import Report, Result
from nodeproof.render.text import Line, status_table


def what_was_read(health: Health) -> str:
    gpus = [
        one
        for snapshot in health.gpus[:1]
        for one in snapshot.gpus
        if one.address not in health.excused
    ]
    parts = [plural(len(gpus), "GPU")] * bool(gpus)
    for state in health.host[:1]:
        parts += [plural(len(state.amd_ras), "AMD GPU")] * bool(state.amd_ras)
        parts += ["host ECC"] * bool(state.edac) + [plural(len(state.ports), "port")] * bool(
            state.ports
        )
    if health.log and not health.log.unreadable:
        parts.append(f"{plural(health.log.lines, 'line')} of kernel log")
    return ", ".join(parts) or "nothing"


def _row(result: Result, health: Health) -> tuple[str, ...]:
    address = result.evidence.address if isinstance(result.evidence, HealthEvidence) else None
    states = (one for snapshot in health.gpus[:1] for one in snapshot.gpus)
    state = next((one for one in states if one.address == address), None)
    if not (address and state):
        return (result.device, result.status, "", "", "", "")
    figures = (state.temperature_c, state.ecc_corrected, state.ecc_uncorrected)
    return (
        result.device,
        result.status,
        state.model or "",
        *("-" if n is None else f"{n:,.0f}" for n in figures),
    )


def coverage(results: Sequence[Result], report: Report) -> Iterator[Line]:
    if len(results) > 1:
        headings = ("Health", "status", "model", "C", "ECC fixed", "lost")
        yield from status_table(headings, [_row(one, report.health) for one in results], (3, 4, 5))
    yield Line(f"Read: {what_was_read(report.health)}")
