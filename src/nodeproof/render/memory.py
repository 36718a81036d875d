"""The memory test's part of the summary."""

from collections.abc import Iterator, Sequence

from nodeproof.model.memtest import MemtestEvidence
from nodeproof.model.quantities import format_numbers, format_rate, format_size
from nodeproof.model.report import Report, Result, device_of
from nodeproof.render.text import Line, status_table, table

_RECORDS_SHOWN = 3
_HEADINGS = ("Memory", "status", "tested", "of total", "tests", "passes", "GB/s", "wrong")


def _rate(result: Result) -> str:
    """That of the longest test which ran: the best guide to what the memory sustains."""
    rates = {m.params["test"]: m.value for m in result.measurements if m.name == "bandwidth"}
    evidence = result.evidence
    if not rates or not isinstance(evidence, MemtestEvidence):
        return "-"
    ran = [test for test in evidence.tests if test.test in rates]
    rate = rates[max(ran, key=lambda test: (test.test == 10, test.words_due)).test]
    return format_rate(rate)


def _row(result: Result, report: Report) -> tuple[str, ...]:
    evidence, device = result.evidence, device_of(result, report)
    if not isinstance(evidence, MemtestEvidence) or not device:
        return (result.device, result.status, *"-" * (len(_HEADINGS) - 2))
    tested = evidence.region_bytes if evidence.covered else 0
    # Rounded down: 100% must mean all of it.
    share = 1000 * tested // device.total_bytes / 10
    return (
        result.device,
        result.status,
        format_size(tested),
        f"{share:.1f}%",
        format_numbers(evidence.finished_tests) or "-",
        str(max((test.passes for test in evidence.tests), default=0)),
        _rate(result),
        f"{evidence.mismatches:,}",
    )


def coverage(results: Sequence[Result], report: Report) -> Iterator[Line]:
    rows = [_row(result, report) for result in results]
    return status_table(_HEADINGS, rows, right=(2, 3, 5, 6, 7))


def further_mismatches(result: Result) -> Iterator[Line]:
    """The finding itself spells out the first."""
    if not isinstance(result.evidence, MemtestEvidence) or result.evidence.mismatches < 2:
        return
    evidence = result.evidence
    rows = [
        (str(found.test), f"{found.offset:#x}", found.expected, found.actual)
        for found in evidence.records[1 : 1 + _RECORDS_SHOWN]
    ]
    for line in table([("test", "offset", "expected", "actual"), *rows], right=(0, 1)):
        yield Line(f"  {line}", "dim")
    first = min(area.first_offset for area in evidence.areas)
    last = max(area.last_offset for area in evidence.areas)
    bits = format_numbers(bit for bit, count in enumerate(evidence.bit_flips) if count)
    yield Line(f"  All lie in {first:#x} to {last:#x}, bits {bits}. --json keeps more.", "dim")
