"""What may clear a node's failure, and which way a figure is better."""

import json
from datetime import UTC, datetime, timedelta

import pytest

import nodeproof
from support.fleets import gpu_node, small_node

XID = {"code": "xid.hardware", "severity": "fail", "message": "Xid 79."}


def write(folder, name, report, days_ago, host="node1"):
    started = datetime.now(UTC) - timedelta(days=days_ago)
    facts = {"started": started.isoformat(), "host": report["host"] | {"name": host}}
    (folder / f"{name}.json").write_text(json.dumps(report | facts))


def failed():
    report = gpu_node() | {"verdict": "fail"}
    report["results"][0] |= {"status": "fail", "findings": [XID]}
    return report


def only(check):
    report = gpu_node()
    return report | {"results": [one for one in report["results"] if one["check"] == check]}


@pytest.mark.parametrize(
    ("later", "days_ago", "verdict"),
    [(gpu_node(), 1, "pass"), (only("health"), 1, "fail"), (gpu_node(), -365, "fail")],
    ids=["a whole run", "health alone", "a clock a year ahead"],
)
def test_only_a_later_run_as_deep_clears_a_failure(tmp_path, later, days_ago, verdict):
    write(tmp_path, "old", failed(), 2)
    write(tmp_path, "new", later, days_ago)
    assert nodeproof.fleet(tmp_path).verdict == verdict


def test_a_failure_whose_clock_was_reset_is_not_cleared_by_an_earlier_pass(tmp_path):
    write(tmp_path, "old", gpu_node(), 2)
    write(tmp_path, "new", failed(), 365 * 50)
    (node,) = nodeproof.fleet(tmp_path).nodes
    assert node.verdict == "fail" and "fleet.wrong_clock" in {one.code for one in node.findings}


def test_hosts_that_share_a_short_name_are_two_nodes(tmp_path):
    write(tmp_path, "east", failed(), 2, "node1.east")
    write(tmp_path, "west", gpu_node(), 1, "node1.west")
    fleet = nodeproof.fleet(tmp_path, expect="node1")
    assert (fleet.verdict, fleet.bad_nodes, len(fleet.nodes)) == ("fail", "node1.east", 2)


@pytest.mark.parametrize(
    ("figure", "slow"),
    [
        ({"unit": "IOPS"}, 1),
        ({"unit": "IO/s"}, 1),
        ({"unit": "ms"}, 1e6),
        ({"unit": "points", "better": "more"}, 1),
        ({"unit": "errors/s", "better": "less"}, 1e6),
    ],
)
def test_a_slow_node_is_named_in_any_unit_and_a_fast_one_is_not(tmp_path, figure, slow):
    report = small_node()
    for number, value in enumerate([slow, 1e6 / slow, 1000, 1000, 1000, 1000]):
        report["results"][0]["measurements"] = [{"name": "speed", "value": value, **figure}]
        write(tmp_path, number, report, 1, f"node{number}")
    assert nodeproof.fleet(tmp_path).bad_nodes == "node0"


@pytest.mark.parametrize(
    ("later", "verdict"), [(gpu_node(), "pass"), (only("health"), "incomplete")]
)
def test_a_run_that_only_reads_does_not_clear_a_killed_one(tmp_path, later, verdict):
    unfinished = {"code": "run.unfinished", "severity": "incomplete", "message": "Killed."}
    result = {"check": later["level"], "device": "host", "findings": [unfinished]}
    killed = gpu_node() | {"verdict": "incomplete", "devices": [], "results": [result]}
    write(tmp_path, "old", killed, 2)
    write(tmp_path, "new", later, 1)
    assert nodeproof.fleet(tmp_path).verdict == verdict
