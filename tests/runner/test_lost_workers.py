"""Whatever a lost worker was to do counts as not done, and never as a fault."""

import pytest

from support.commands import SMALL_MEMTEST, codes, report_of
from support.faults.node import on_machine
from support.faults.process import crash_in, hang_in, sigterm_to_parent_in

BURN = ("burn", "--device", "host", "--duration", 0.3)


@pytest.mark.parametrize(
    ("fault", "code"), [(crash_in, "worker.crashed"), (hang_in, "worker.stalled")]
)
@pytest.mark.slow
def test_sensors_that_were_not_read_are_reported(plant, fault, code):
    exit_code, report = report_of(*BURN, "--timeout", 4, env=plant(fault("sensors")))
    assert (exit_code, codes(report)) == (3, {code})
    assert [one["status"] for one in report["results"] if one["check"] == "burn"] == ["pass"]


def test_ecc_counters_that_were_not_read_are_reported(plant, machine):
    machine.write("/dev/nvidia0", "")
    faults = plant(on_machine(machine), crash_in("GPU state"))
    code, report = report_of("memtest", "--device", "opencl:0", *SMALL_MEMTEST[3:], env=faults)
    assert (code, codes(report)) == (3, {"worker.crashed"})


def test_a_crashed_survey_does_not_leave_the_host_to_pass(plant):
    code, report = report_of("memtest", *SMALL_MEMTEST[3:], env=plant(crash_in("OpenCL survey")))
    assert (code, codes(report)) == (3, {"device.unavailable"})


def test_a_signal_during_the_survey_counts_no_gpus(tmp_path, plant):
    (tmp_path / "limits.toml").write_text("gpus = 2")
    cancelled = plant(sigterm_to_parent_in("OpenCL survey"))
    code, report = report_of("check", "--limits", tmp_path / "limits.toml", env=cancelled)
    assert (code, report["gpu_count"]) == (3, None)
    assert "gpu.count" not in codes(report)


@pytest.mark.parametrize("fault", [crash_in, hang_in])
@pytest.mark.slow
def test_a_rank_that_is_lost_while_starting_does_not_pass(plant, fault):
    arguments = ("check", "--device", "host", "--only", "health,comm", "--timeout", 3)
    code, report = report_of(*arguments, env=plant(fault("MPI start", rank=1)))
    assert (code, codes(report)) == (3, {"comm.lost"})
