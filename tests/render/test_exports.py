"""The exports, as other people's parsers read them."""

import csv
import io
import re
from copy import deepcopy

import pytest
from junitparser import Error, Failure, JUnitXml, Skipped
from msgspec.structs import replace
from prometheus_client.parser import text_string_to_metric_families

import nodeproof
from nodeproof.model.report import Finding, Measurement, Result, Skip
from nodeproof.render.exports import FORMATS
from nodeproof.reports import judge
from support.paths import RECORDED
from support.reports import add_mismatches, healthy

# Each name, and how it reads in an export.
NAMES = [
    *((name, name) for name in ("<b>&amp;]]></testsuite>", "a\"b',c\\", "a\\nb\nc 1", "nœud} 1 #")),
    ("a\x00\x1b[31m\r\x85\u2028\ufffe\udc80", r"a\x00\x1b[31m\r\x85\u2028\ufffe\udc80"),
]


@pytest.fixture
def report():
    return nodeproof.load(RECORDED)


@pytest.fixture
def burn_in():
    """Three cycles, of which the first two fail."""
    report = healthy(gpus=1)
    report.results = [replace(deepcopy(report.results[0]), cycle=cycle) for cycle in (1, 2, 3)]
    for result, count in zip(report.results, (2, 3, 0), strict=True):
        result.measurements = [
            Measurement(name="mismatches", value=count, unit="count", params={"test": 2}),
            Measurement.timed("bandwidth", "GB/s", [3000.0 + result.cycle], {"test": 2}),
        ]
        if count:
            add_mismatches(result, count)
    return judge(report)


def samples(report):
    text = FORMATS["prometheus"](report)
    families = list(text_string_to_metric_families(text.encode().decode()))
    found = [sample for family in families for sample in family.samples]
    assert text.endswith("\n") and len({family.name for family in families}) == len(families)
    assert all(family.type == "gauge" and family.documentation for family in families)
    assert len({(one.name, frozenset(one.labels.items())) for one in found}) == len(found)
    for one in found:
        assert re.fullmatch("nodeproof_[a-z0-9_]+", one.name) and one.timestamp is None
        assert all(re.fullmatch("[a-z][a-z0-9_]*", key) for key in one.labels)
    return found


def value(found, name, **labels):
    (one,) = (
        s for s in found if s.name == f"nodeproof_{name}" and labels.items() <= s.labels.items()
    )
    return one.value


def suite_of(report):
    (suite,) = JUnitXml.fromstring(FORMATS["junit"](report).encode("ascii"))
    stated = (suite.tests, suite.failures, suite.errors, suite.skipped)
    suite.update_statistics()
    assert stated == (suite.tests, suite.failures, suite.errors, suite.skipped)
    return suite


def rows(report):
    text = FORMATS["csv"](report).encode().decode()
    return list(csv.DictReader(io.StringIO(text, newline=""), strict=True))


def test_prometheus_has_every_measurement_in_base_units(report):
    found = samples(report)
    checks = tuple({f"nodeproof_{result.check}_" for result in report.results})
    count = sum(len(result.measurements) for result in report.results)
    assert sum(one.name.startswith(checks) for one in found) == count
    for name, labels, expected in [
        ("memtest_bandwidth_bytes_per_second", {"test": "2"}, 3.068e12),
        ("reduce_time_seconds", {}, 86.83e-6),
        ("burn_flops_per_second", {}, 640.67e12),
    ]:
        assert value(found, name, device="cuda:0", **labels) == pytest.approx(expected, rel=1e-3)
    assert value(found, "reduce_sum_value", device="host") == 19280028362006
    assert [value(found, "verdict", verdict=one) for one in ("pass", "warn", "fail")] == [1, 0, 0]
    assert value(found, "last_run_timestamp_seconds") == pytest.approx(1798214775, abs=1)


def test_junit_has_a_case_for_each_check_and_device(report):
    suite = suite_of(report)
    assert [case.name for case in suite] == [f"{r.check} {r.device}" for r in report.results]
    assert all(case.is_passed for case in suite)


def test_csv_has_a_row_for_each_measurement(report):
    values = [one.value for result in report.results for one in result.measurements]
    assert [float(row["value"]) for row in rows(report)] == values
    assert rows(report)[1]["params"] == "test=0"


def test_a_clean_last_cycle_hides_nothing(burn_in):
    found = samples(burn_in)
    assert value(found, "memtest_mismatches") == 5
    assert value(found, "memtest_bandwidth_bytes_per_second") == 3003e9
    assert value(found, "check_status", check="memtest", status="fail") == 1
    assert value(found, "check_status", check="memtest", status="pass") == 0
    assert value(found, "findings", code="memory.mismatch") == 2
    (case,) = (case for case in suite_of(burn_in) if case.name == "memtest cuda:0")
    (failure,) = case.result
    assert failure.type == "memory.mismatch" and "cycle 2: fail" in failure.text
    assert [(row["cycle"], row["status"]) for row in rows(burn_in)][::2] == [
        ("1", "fail"),
        ("2", "fail"),
        ("3", "pass"),
    ]


def test_junit_for_each_status(report):
    finding = Finding(code="speed.low", severity="warn", message="Slow.", action="Look.")
    report.results = [
        Result(check="burn", device=status, status=status, findings=[finding])
        for status in ("warn", "fail", "incomplete")
    ]
    skip = Skip(check="comm", reason="no MPI")
    report.results.append(Result(check="comm", device="host", status="skipped", evidence=skip))
    cases = list(suite_of(report))
    assert [[*map(type, case.result)] for case in cases] == [[], [Failure], [Error], [Skipped]]
    assert cases[0].system_out == "warn speed.low: Slow. To do: Look."


@pytest.mark.parametrize("started", ["", "yesterday", "0001-01-01T00:00:00+05:00"])
def test_a_run_that_tested_nothing_is_not_green(report, started):
    report = replace(report, verdict="incomplete", results=[], started=started)
    assert suite_of(report).errors == 1 and rows(report) == []
    assert value(samples(report), "verdict", verdict="incomplete") == 1
    assert "timestamp" not in FORMATS["prometheus"](report)


@pytest.mark.parametrize(("name", "shown"), NAMES, ids=range(len(NAMES)))
def test_a_name_stays_text(report, name, shown):
    report.host = replace(report.host, name=name)
    params = {name: name, "host": "other", "9": 1}
    odd = [Measurement(name=name, value=1, unit=name, params=params)]
    findings = [Finding(code=name, severity="fail", message=name, action=name)]
    report.results.append(
        Result(check=name, device=name, status="fail", measurements=odd, findings=findings)
    )
    assert {one.labels["host"] for one in samples(report)} == {shown}
    assert {row["host"] for row in rows(report)} == {shown}
    suite = suite_of(report)
    assert suite.name == list(suite)[-1].result[0].message == shown


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@SUM(A1)", "\t1", "\r1", " =1", "\n=1"])
def test_a_spreadsheet_gets_no_formula(report, name):
    report.host = replace(report.host, name=name)
    below_zero = Measurement(name="sum", value=-5, unit="count")
    report.results = [Result(check="reduce", device=name, measurements=[below_zero])]
    (row,) = rows(report)
    assert row["host"][0] == row["device"][0] == "'" and row["value"] == "-5"
