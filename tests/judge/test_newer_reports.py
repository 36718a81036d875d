"""A report from a later release keeps what that release found."""

import json

import pytest

import nodeproof
from nodeproof.reports import node_page
from support.fleets import gpu_node

NEW = {"code": "nvme.dead", "severity": "fail", "message": "It is dead."}


def judged(tmp_path, report):
    (tmp_path / "r.json").write_text(json.dumps(report))
    (tmp_path / "limits.toml").write_text("gpus = 1")
    again = nodeproof.report(tmp_path / "r.json")
    assert nodeproof.fleet(tmp_path, limits=tmp_path / "limits.toml").verdict == again.verdict
    return again


@pytest.mark.parametrize("status", ["pass", "warn", "fail", "incomplete"])
@pytest.mark.parametrize("facts", [{}, {"plan": {"kind": "x"}, "evidence": {"kind": "x", "n": 1}}])
def test_an_unknown_check_keeps_its_status(tmp_path, status, facts):
    report = gpu_node()
    report["results"].append({"check": "later", "device": "/data", "status": status, **facts})
    again = judged(tmp_path, report)
    assert again.verdict == again.results[-1].status == status


def test_a_finding_of_a_newer_rule_stands_in_a_known_check(tmp_path):
    report = gpu_node()
    report["results"][0]["findings"].append(NEW)
    assert judged(tmp_path, report).verdict == "fail"


def test_facts_that_do_not_fit_are_kept_only_from_a_newer_release(tmp_path):
    report = gpu_node()
    burn = next(one for one in report["results"] if one["check"] == "burn")
    burn["evidence"]["heats"][0]["precision"] = "fp1"
    burn |= {"status": "fail", "findings": [NEW | {"code": "burn.mismatch"}]}
    assert judged(tmp_path, report | {"version": "10.0.0"}).verdict == "fail"
    with pytest.raises(nodeproof.UsageError, match="fp1"):
        judged(tmp_path, report)


def test_a_known_finding_stands_if_a_newer_release_drew_it_from_new_facts(tmp_path):
    report = gpu_node()
    memtest = next(one for one in report["results"] if one["check"] == "memtest")
    memtest["evidence"]["wrong_rows"] = 3
    memtest |= {"status": "fail", "findings": [NEW | {"code": "memory.mismatch"}]}
    assert judged(tmp_path, report | {"version": "10.0.0"}).verdict == "fail"


def test_new_kinds_of_subject_trouble_and_log_event_are_no_reason_to_refuse(tmp_path):
    report = gpu_node() | {"version": "10.0.0"}
    report["health"]["log"]["events"] = [{"kind": "aer", "sample": "PCIe Bus Error"}]
    report["results"].append(
        {"check": "later", "device": "fan0", "subject": "fan", "status": "pass"}
    )
    assert judged(tmp_path, report).verdict == "pass"
    assert "fan0" in node_page(judged(tmp_path, report))
    report["results"][-2]["trouble"] = {"kind": "evicted", "detail": "it was evicted"}
    assert judged(tmp_path, report).verdict == "incomplete"
