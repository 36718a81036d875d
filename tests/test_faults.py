"""Real faults, brought on a running command from outside."""

import json
import os
import signal
import time
from contextlib import contextmanager

import psutil
import pytest

from commands import codes, measured, on_machine, patched, region_of, report_of, start, wait_for

# No other mapping in a worker has this size.
SIZE = (24 << 20) + 5 * 4096
FADE = ("memtest", "--device", "host", "--size", SIZE, "--tests", "9", "--json", "-")


@contextmanager
def memory_of(worker):
    descriptor = os.open(f"/proc/{worker.pid}/mem", os.O_RDWR)
    yield descriptor
    os.close(descriptor)


def in_second_wait(parent):
    """The worker and its region's address, once test 9 has written ones everywhere."""
    worker, address = wait_for(lambda: region_of(parent, SIZE))
    with memory_of(worker) as memory:
        wait_for(lambda: os.pread(memory, SIZE, address) == b"\xff" * SIZE)
    return worker, address


def finish(parent):
    output, errors = parent.communicate(timeout=60)
    assert errors == ""
    return parent.returncode, json.loads(output)


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_bit_flipped_during_bit_fade_is_exactly_one_mismatch():
    # The waits are longer than the timeout: waiting is not stalling.
    parent = start(*FADE, "--fade-wait", "4s", "--timeout", "3s")
    worker, address = in_second_wait(parent)
    with memory_of(worker) as memory:
        os.pwrite(memory, b"\xef", address + 0x123459)
    code, report = finish(parent)
    (result,) = report["results"]
    assert (code, report["verdict"], codes(report)) == (1, "fail", {"memory.mismatch"})
    assert [entry["value"] for entry in measured(result, "mismatches")] == [1]
    assert result["evidence"]["records"] == [
        {
            "test": 9,
            "pass": 1,
            "sweep": 2,
            "offset": 0x123458,
            "expected": "0xffffffffffffffff",
            "actual": "0xffffffffffffefff",
            "reread": "0xffffffffffffefff",
            "flipped_bits": [12],
            "planted": False,
        }
    ]


def test_a_wholly_wrong_region_is_counted_exactly_and_can_stop_the_run():
    parent = start(*FADE, "--fade-wait", "2s", "--passes", "1000", "--stop-on-error")
    worker, address = in_second_wait(parent)
    with memory_of(worker) as memory:
        os.pwrite(memory, b"\x0f" * SIZE, address)
    code, report = finish(parent)
    evidence = report["results"][0]["evidence"]
    assert (code, evidence["tests"][0]["mismatches"]) == (1, SIZE // 8)
    assert evidence["bit_flips"] == ([0] * 4 + [SIZE // 8] * 4) * 8
    assert len(evidence["records"]) == 64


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


def test_a_worker_that_survives_sigkill_is_named_and_not_waited_for(tmp_path):
    unkillable = """
        import os, nodeproof.runner.supervisor as supervisor
        os.killpg = lambda group, number: None
        supervisor._GRACE_S = 0.2
    """
    parent = start(*FADE, "--timeout", "3s", env=patched(tmp_path, unkillable))
    worker, _ = wait_for(lambda: region_of(parent, SIZE))
    worker.suspend()
    code, report = finish(parent)
    assert (code, codes(report)) == (3, {"worker.stalled", "worker.stuck"})
    assert report["results"][0]["trouble"]["stuck_pid"] == worker.pid


def test_a_refused_call_is_incomplete_with_its_cause_and_never_a_count(tmp_path):
    refuse = """
        import nodeproof.devices.host as host
        def launch(self, launches):
            raise host.DeviceError("launch refused", cure="Do this.")
        host.HostQueue.launch = launch
    """
    code, report = report_of(*FADE[:5], env=patched(tmp_path, refuse))
    (finding,) = report["results"][0]["findings"]
    assert (code, finding["code"], finding["action"]) == (3, "device.error", "Do this.")
    assert "launch refused" in finding["message"]


@pytest.mark.parametrize(("counter", "verdict"), [("ce_count", "warn"), ("ue_count", "fail")])
def test_an_error_that_ecc_caught_during_the_test_is_reported(tmp_path, machine, counter, verdict):
    file = f"/sys/devices/system/edac/mc/mc0/{counter}"
    machine.write(file, 4)
    parent = start(*FADE, "--fade-wait", "1s", env=on_machine(tmp_path, machine))
    wait_for(lambda: region_of(parent, SIZE))
    machine.write(file, 5)
    assert finish(parent)[1]["verdict"] == verdict


def test_the_seed_repeats_a_runs_data(tmp_path):
    lose_a_store = """
        import nodeproof.checks.memtest.sweeper as sweeper
        run = sweeper.Sweeper.run
        def damaged(self, sweep, chunks, *rest):
            self.queue.write(chunks[0], 64, bytes(8))
            return run(self, sweep, chunks, *rest)
        sweeper.Sweeper.run = damaged
    """

    def records(*seed):
        arguments = (*FADE[:5], "--tests", "1,4,7", *seed)
        _, report = report_of(*arguments, env=patched(tmp_path, lose_a_store))
        return report["seed"], report["results"][0]["evidence"]["records"]

    seed, first = records()
    assert len(first) == 8
    assert records("--seed", seed)[1] == first != records("--seed", seed + 1)[1]
