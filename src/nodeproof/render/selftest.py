"""Which test caught which planted fault."""

from collections.abc import Iterator, Sequence

from nodeproof.model.memtest import SelftestEvidence
from nodeproof.model.quantities import format_numbers
from nodeproof.model.report import Report, Result
from nodeproof.render.text import Line, status_table

_HEADINGS = ("Selftest", "status", "silent when clean", "flips", "caught by", "alias caught by")


def _row(result: Result) -> tuple[str, ...]:
    trials = result.evidence.trials if isinstance(result.evidence, SelftestEvidence) else []

    def tests(fault: str, caught: bool) -> str:
        chosen = (t.test for t in trials if t.fault == fault and t.caught == caught and t.complete)
        return format_numbers(chosen) or "-"

    caught = sum(len(trial.caught_offsets) for trial in trials)
    planted = sum(len(trial.planted_offsets) for trial in trials)
    found = (f"{caught}/{planted}", tests("flips", True), tests("alias", True))
    return (result.device, result.status, tests("none", False), *found)


def coverage(results: Sequence[Result], report: Report) -> Iterator[Line]:
    return status_table(_HEADINGS, [_row(result) for result in results])
