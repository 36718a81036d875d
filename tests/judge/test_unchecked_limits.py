"""A limit that a run could not check is never passed in silence."""

import pytest
from msgspec.structs import replace

from nodeproof.model.limits import Limits
from nodeproof.model.version import VERSION
from nodeproof.reports import judge
from support import reports
from support.commands import report_of
from support.faults.node import on_machine
from support.faults.process import not_installed

HOST = ("--device", "host")
COMM_LIMIT = '[[limit]]\ncheck = "comm"\nmeasurement = "latency"\nmax = 1000'


def outcome(tmp_path, limits, *arguments, env=None):
    (tmp_path / "limits.toml").write_text(limits)
    code, report = report_of(*arguments, "--limits", tmp_path / "limits.toml", env=env)
    found = (one for result in report["results"] for one in result["findings"])
    return code, [one["severity"] for one in found if one["code"] == "limit.unchecked"]


@pytest.mark.parametrize(("cards", "expected"), [(7, (3, ["incomplete"])), (8, (0, ["info"]))])
def test_gpus_under_device_host_count_only_if_the_bus_shows_them(
    tmp_path, plant, machine, cards, expected
):
    for minor in range(cards):
        machine.nvidia_gpu(f"0000:1{minor}:00.0", minor, granted=False)
    assert (
        outcome(tmp_path, "gpus = 8", "health", *HOST, env=plant(on_machine(machine))) == expected
    )


@pytest.mark.parametrize(
    ("limits", "arguments", "expected"),
    [
        ("ib_ports = 8", ("check", "--level", "quick", "--only", "reduce"), (3, ["incomplete"])),
        ("ib_ports = 8", ("reduce", "--elements", 9), (0, ["info"])),
        (COMM_LIMIT, ("check", "--level", "quick", "--only", "health,comm"), (0, ["info"])),
        (COMM_LIMIT, ("health",), (0, [])),
    ],
)
@pytest.mark.slow
def test_what_a_run_leaves_out_is_said(tmp_path, limits, arguments, expected):
    assert outcome(tmp_path, limits, *arguments, *HOST) == expected


def test_a_limit_on_a_check_that_cannot_run_here_is_incomplete(tmp_path, plant):
    arguments, no_mpi = ("check", "--only", "health,comm", *HOST), plant(not_installed("mpi4py"))
    assert outcome(tmp_path, COMM_LIMIT, *arguments, env=no_mpi) == (3, ["incomplete"])


def test_a_report_of_the_first_release_could_not_show_the_bus_and_keeps_its_pass():
    report = replace(reports.healthy(1), started="2025-01-01T00:00:00", limits=Limits(gpus=8))
    assert judge(replace(report, version="0.1.0")).verdict == "pass"
    assert judge(replace(report, version=VERSION)).verdict == "incomplete"
