"""What every view of a report shares: its headline, and which results it shows."""

from collections.abc import Iterable

from nodeproof.model.report import STATUSES, Report, Result, Skip, Status
from nodeproof.render.views import Viewed, readable

_MEANINGS = {
    "pass": "passed every test that ran",
    "warn": "passed, with warnings",
    "fail": "is not fit for work",
    "incomplete": "could not be tested in full",
}


def subject(report: Report, checks: Viewed) -> str:
    counts = (
        check.views.hosts(one)
        for check in checks.values()
        for one in readable(check, report.results)
    )
    hosts = max(counts, default=1)
    return f"this group of {hosts:,} hosts" if hosts > 1 else report.host.name


def is_rehearsal(report: Report) -> bool:
    """It failed only on faults that --inject planted."""
    failed = [result for result in report.results if result.status == "fail"]
    faults = [one for result in failed for one in result.findings if one.severity == "fail"]
    is_planted = all(any(one.injected for one in result.findings) for result in failed)
    return bool(failed) and is_planted and all(one.injected for one in faults)


def meaning(report: Report) -> str:
    note = " (a rehearsal, with planted faults)" if is_rehearsal(report) else ""
    return _MEANINGS[report.verdict] + note


def worst_status(results: Iterable[Result]) -> Status:
    return min((result.status for result in results), key=STATUSES.index)


def shown(report: Report) -> list[Result]:
    """Of a device's results from several cycles, the last of the worst."""
    kept: dict[tuple[str, str], Result] = {}
    for result in report.results:
        if not isinstance(result.evidence, Skip):
            key = (result.check, result.device)
            kept[key] = min(result, kept.get(key, result), key=lambda r: STATUSES.index(r.status))
    return list(kept.values())
