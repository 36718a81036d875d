import msgspec
import pytest
from msgspec.structs import replace

from nodeproof.model.files import to_json
from nodeproof.model.hardware import Host, Unusable
from nodeproof.model.report import Measurement, Report, Result
from nodeproof.model.telemetry import Reading
from nodeproof.model.trouble import Trouble
from nodeproof.reports import judge
from support import reports
from support.reports import verdict_and_codes


def test_a_healthy_node_has_no_finding():
    assert verdict_and_codes(reports.healthy()) == ("pass", [])


def test_a_fault_outranks_an_incomplete_test():
    report = reports.healthy()
    report.results[0].finished = False
    assert verdict_and_codes(report) == ("incomplete", ["run.unfinished"])
    reports.add_mismatches(report.results[0], 1)
    assert judge(report).verdict == "fail"


def test_a_worker_that_cannot_be_killed_is_named():
    report = reports.healthy(1)
    report.results[0].trouble = Trouble(kind="stalled", detail="silence", stuck_pid=4711)
    assert verdict_and_codes(report) == ("incomplete", ["worker.stalled", "worker.stuck"])
    assert "4711" in judge(report).results[0].findings[1].message


@pytest.mark.parametrize(
    ("counter", "before", "after", "expected"),
    [
        ("ecc_uncorrected", 0, 1, ("fail", ["ecc.uncorrected"])),
        ("ecc_corrected", 5, 6, ("warn", ["ecc.history"])),
        ("remapped_rows", 0, 1, ("warn", ["ecc.history"])),
        ("ecc_corrected", 5, 5, ("pass", [])),
        ("ecc_uncorrected", None, 3, ("pass", [])),
    ],
)
def test_ecc_counters_count_when_they_rise(counter, before, after, expected):
    report = reports.healthy()
    report.readings = [
        Reading(source=report.devices[2].uuid, when=when, **{counter: count})
        for when, count in (("before", before), ("after", after))
    ]
    assert verdict_and_codes(report) == expected
    report.strict = True
    assert judge(report).verdict == ("pass" if expected[0] == "pass" else "fail")


def test_an_ecc_error_that_kills_the_worker_fails_the_node():
    report = reports.healthy(1)
    report.results[0].trouble = Trouble(kind="error", detail="ECC_UNCORRECTABLE", bad_memory=True)
    assert verdict_and_codes(report) == ("fail", ["ecc.uncorrected", "device.error"])


@pytest.mark.parametrize(("ours", "verdict"), [(True, "incomplete"), (False, "pass")])
def test_an_unusable_gpu_counts_only_if_it_is_ours(ours, verdict):
    report = reports.healthy()
    gpu = Unusable(device="0000:99:00.0", reason="unseen", ours=ours)
    report.results.append(Result(check="devices", device=gpu.device, evidence=gpu, finished=True))
    assert verdict_and_codes(report) == (verdict, ["gpu.unseen"])
    report.results = report.results[-1:]
    assert judge(report).verdict == "incomplete"


def test_a_stored_report_is_judged_the_same_again():
    report = reports.healthy()
    reports.add_mismatches(report.results[1], 100)
    judged = judge(report)
    assert judge(msgspec.json.decode(to_json(judged), type=Report)) == judged


def test_a_failure_whose_evidence_was_cut_out_stands():
    report = reports.healthy(1)
    reports.add_mismatches(report.results[0], 1)
    stored = replace(judge(report), version="0.1.0")
    stored.results[0].evidence = None
    assert verdict_and_codes(stored) == ("fail", ["memory.mismatch"])


@pytest.mark.parametrize(("status", "verdict"), [("pass", "pass"), ("fail", "incomplete")])
def test_a_report_with_only_the_promised_fields(status, verdict):
    figure = Measurement(name="mismatches", value=0, unit="count")
    result = Result(check="memtest", device="host", status=status, measurements=[figure])
    report = Report(verdict=status, host=Host(name="a"), results=[result])
    assert judge(report).verdict == judge(judge(report)).verdict == verdict


@pytest.mark.parametrize("check", ["comm", "compute", "reduce", "burn"])
@pytest.mark.parametrize(("bad_memory", "verdict"), [(True, "fail"), (False, "incomplete")])
def test_data_that_the_driver_lost_fail_whichever_check_met_them(check, bad_memory, verdict):
    report = reports.healthy(1)
    trouble = Trouble(kind="error", detail="a call was refused", bad_memory=bad_memory)
    report.results.append(Result(check=check, device=report.devices[0].name, trouble=trouble))
    assert judge(report).verdict == verdict
