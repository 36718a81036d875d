"""An input that never ends costs --timeout, and never passes."""

import os
import signal
import threading

import pytest

import nodeproof
from support.commands import codes, report_of, run, start
from support.paths import RECORDED

HARMLESS = b"[    1.000000] usb 1-1: new high-speed USB device\n"
FAULT = b"[    2.000000] NVRM: Xid (PCI:0000:3B:00): 48, pid=7, name=train\n"


@pytest.fixture
def pipe(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    return tmp_path / "pipe"


@pytest.mark.parametrize(
    ("text", "code", "found"),
    [(HARMLESS, 3, {"worker.stalled"}), (FAULT, 1, {"worker.stalled", "xid.hardware"})],
    ids=["harmless", "fault"],
)
@pytest.mark.slow
def test_the_start_of_an_endless_log_is_judged(pipe, text, code, found):
    with pipe.open("r+b", buffering=0) as log:
        log.write(text)
        flags = ("--kernel-log", "-", "--timeout", 0.2)
        exit_code, report = report_of("health", *flags, stdin=log, timeout=10)
    assert (exit_code, codes(report)) == (code, found)


@pytest.mark.parametrize(
    "arguments",
    [
        ("health", "--kernel-log", "/dev/zero"),
        ("health", "--kernel-log", "pipe"),
        ("health", "--smi", "pipe"),
        ("memtest", "--limits", "pipe"),
        ("report", "pipe"),
        ("fleet", RECORDED, "--limits", "pipe"),
    ],
)
@pytest.mark.slow
def test_what_has_not_ended_in_time_is_refused(pipe, arguments):
    done = run(*arguments, "--timeout", 0.1, cwd=pipe.parent, timeout=10)
    assert (done.returncode, done.stdout) == (2, "")
    assert len(done.stderr.splitlines()) == 1 and "did not end within 0.1 s" in done.stderr


def test_a_regular_file_takes_the_time_that_it_needs(tmp_path):
    (tmp_path / "log").write_bytes(HARMLESS * 200_000)
    assert nodeproof.health(kernel_log=tmp_path / "log", timeout="0.001ms").verdict == "pass"


def test_a_writer_that_comes_late_is_read_to_its_end(pipe):
    threading.Timer(0.2, pipe.write_bytes, [RECORDED.read_bytes()]).start()
    assert nodeproof.load(pipe).verdict == "pass"


def test_a_signal_ends_the_wait(pipe):
    process = start("report", pipe)
    with pipe.open("wb"):
        process.send_signal(signal.SIGTERM)
        assert (*process.communicate(timeout=10), process.returncode) == ("", "", 3)
