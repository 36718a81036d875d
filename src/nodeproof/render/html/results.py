"""Which of a report's results a page shows."""

from typing import TypeVar

from nodeproof.model.report import Report, Result, Skip
from nodeproof.render.text import STATUSES

Kind = TypeVar("Kind")


def shown(report: Report) -> list[Result]:
    """Of a device's results from several cycles, the last of the worst."""
    kept: dict[tuple[str, str], Result] = {}
    for result in report.results:
        if not isinstance(result.evidence, Skip):
            key = (result.check, result.device)
            kept[key] = min(result, kept.get(key, result), key=lambda r: STATUSES.index(r.status))
    return list(kept.values())


def evidence_of(report: Report, kind: type[Kind]) -> list[tuple[Result, Kind]]:
    return [(one, one.evidence) for one in shown(report) if isinstance(one.evidence, kind)]


def place(result: Result) -> str:
    return f"{result.device}, cycle {result.cycle}" if result.cycle else result.device
