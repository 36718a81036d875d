"""Which test caught which planted fault."""

from collections.abc import Iterator, Sequence

from nodeproof.checks.memtest.selftest.model import SelftestResult
from nodeproof.model.quantities import format_numbers
from nodeproof.model.report import Report
from nodeproof.render.html.page import Block, Table
from nodeproof.render.text import Line, status_table

_HEADINGS = ("Selftest", "status", "silent when clean", "flips", "caught by", "alias caught by")


def _row(result: SelftestResult) -> tuple[str, ...]:
    trials = result.evidence.trials

    def tests(fault: str, caught: bool) -> str:
        chosen = (t.test for t in trials if t.fault == fault and t.caught == caught and t.complete)
        return format_numbers(chosen) or "-"

    caught = sum(len(trial.caught_offsets) for trial in trials)
    planted = sum(len(trial.planted_offsets) for trial in trials)
    found = (f"{caught}/{planted}", tests("flips", True), tests("alias", True))
    return (result.device, result.status, tests("none", False), *found)


def coverage(results: Sequence[SelftestResult], report: Report) -> Iterator[Line]:
    return status_table(_HEADINGS, [_row(result) for result in results])


def blocks(results: Sequence[SelftestResult], report: Report) -> Iterator[Block]:
    yield Table("", [heading.capitalize() for heading in _HEADINGS], list(map(_row, results)))
