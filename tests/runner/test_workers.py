"""Workers that die, hang or are refused, and signals sent to a running command."""

import os
import signal
import time

import psutil
import pytest

from nodeproof.model.quantities import MIB
from support.bit_fade import FADE, SIZE, finish, in_second_wait, memory_of
from support.commands import codes, region_of, report_of, run, start, wait_for
from support.faults.node import on_machine
from support.faults.process import device_error_in
from support.faults.runner import unkillable_workers


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "number", "code"),
    [
        ("worker", signal.SIGKILL, "worker.crashed"),
        ("worker", signal.SIGSEGV, "worker.crashed"),
        ("worker", signal.SIGSTOP, "worker.stalled"),
        ("group", signal.SIGINT, "run.interrupted"),
        ("parent", signal.SIGTERM, "run.interrupted"),
        ("parent", signal.SIGHUP, "run.interrupted"),
    ],
)
def test_a_run_cut_short_leaves_a_whole_report_and_no_process(target, number, code):
    parent = start(*FADE, "--fade-wait", "1m", "--timeout", "3s")
    worker, _ = wait_for(lambda: region_of(parent, SIZE))
    os.kill({"worker": worker.pid, "group": -parent.pid, "parent": parent.pid}[target], number)
    exit_code, report = finish(parent)
    assert (exit_code, report["verdict"], codes(report)) == (3, "incomplete", {code})
    assert not worker.is_running()


@pytest.mark.slow
def test_a_mismatch_outlives_its_worker():
    parent = start(*FADE, "--fade-wait", "1s", "--passes", "1000")
    worker, address = in_second_wait(parent)
    with memory_of(worker) as memory:
        os.pwrite(memory, b"\x7f", address)
        wait_for(lambda: os.pread(memory, 1, address + 8) == b"\0")  # The next pass has begun.
    worker.kill()
    code, report = finish(parent)
    assert (code, codes(report)) == (1, {"memory.mismatch", "worker.crashed"})


def test_a_killed_parent_takes_even_a_stopped_worker_along():
    parent = start(*FADE, "--fade-wait", "1m")
    worker, _ = wait_for(lambda: region_of(parent, SIZE))
    worker.suspend()
    parent.kill()
    parent.communicate()
    assert wait_for(lambda: is_gone(worker))


@pytest.mark.slow
def test_a_suspended_job_is_no_stall():
    parent = start(*FADE, "--fade-wait", "1s", "--timeout", "3s")
    worker, _ = wait_for(lambda: region_of(parent, SIZE))
    both = [psutil.Process(parent.pid), worker]
    for process in both:
        process.suspend()
    time.sleep(4)
    for process in both:
        process.resume()
        time.sleep(0.2)
    assert finish(parent)[0] == 0


@pytest.mark.slow
def test_a_worker_that_survives_sigkill_is_named_and_not_waited_for(plant):
    parent = start(*FADE, "--timeout", "3s", env=plant(unkillable_workers()))
    worker, _ = wait_for(lambda: region_of(parent, SIZE))
    worker.suspend()
    code, report = finish(parent)
    assert (code, codes(report)) == (3, {"worker.stalled", "worker.stuck"})
    assert report["results"][0]["trouble"]["stuck_pid"] == worker.pid


def test_a_refused_call_is_incomplete_with_its_cause_and_never_a_count(plant):
    refused = plant(device_error_in("host launch", "launch refused", cure="Do this."))
    code, report = report_of(*FADE[:5], env=refused)
    (finding,) = report["results"][0]["findings"]
    assert (code, finding["code"], finding["action"]) == (3, "device.error", "Do this.")
    assert "launch refused" in finding["message"]


def test_a_limit_too_small_for_a_worker_is_named_before_anything_is_killed(plant, machine):
    machine.cgroup_v2("/job", {"/job": {"memory.max": 64 * MIB, "memory.current": 0}})
    done = run("check", "--device", "host", env=plant(on_machine(machine)))
    assert (done.returncode, done.stderr) == (3, "")
    assert "the memory limit is 64 MiB" in done.stdout and "dmesg" not in done.stdout
    assert "comm     incomplete" in done.stdout
