"""What the judge makes of a memory test's evidence."""

import pytest
from msgspec.structs import replace

from nodeproof.model.quantities import GIB, MIB, Size
from nodeproof.reports import judge
from support import reports
from support.reports import verdict_and_codes


def test_a_mismatch_fails_its_device_alone_and_gives_the_evidence():
    report = reports.healthy()
    reports.add_mismatches(report.results[3], 1)
    judged = judge(report)
    assert [result.status for result in judged.results] == [*["pass"] * 3, "fail", *["pass"] * 4]
    (finding,) = judged.results[3].findings
    for fact in ("test 2", "0x100000040", "actual 0x0000000000000008", "re-read", "flipped bit 3"):
        assert fact in finding.message
    assert "0000:13:00.0" in finding.action
    assert judged.exit_code == 1


@pytest.mark.parametrize(
    ("plan", "evidence", "expected"),
    [
        ({}, {"region_bytes": 0, "covered": False}, ("incomplete", ["memory.untested"])),
        ({}, {"covered": False}, ("incomplete", ["memory.untested"])),
        ({}, {"region_bytes": 39 * GIB}, ("warn", ["memory.partial"])),
        ({"size": Size(bytes=79 * GIB)}, {"region_bytes": GIB}, ("incomplete", ["memory.short"])),
        ({"size": Size(bytes=GIB)}, {"region_bytes": GIB, "wanted_bytes": GIB}, ("pass", [])),
        ({"max_bytes": 100 * MIB}, {"region_bytes": 100 * MIB}, ("pass", ["memory.cached"])),
        ({"tests": (1, 2, 6), "budget_s": 3}, {}, ("pass", ["memory.left_out"])),
    ],
)
def test_coverage(plan, evidence, expected):
    report = reports.healthy(1)
    (result,) = report.results
    result.plan, result.evidence = (
        replace(result.plan, **plan),
        replace(result.evidence, **evidence),
    )
    assert verdict_and_codes(report) == expected


def test_words_that_no_kernel_verified_never_pass():
    report = reports.healthy()
    report.results[0].evidence.tests[0].words_verified -= 1
    assert verdict_and_codes(report) == ("incomplete", ["memory.unverified"])
