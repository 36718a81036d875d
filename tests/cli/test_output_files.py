"""An output replaces nothing but its own file, and nobody can make it wait for ever."""

import json
import os
import select
import signal
import time

import pytest

import nodeproof
from support.commands import run, start
from support.paths import RECORDED


def test_a_file_keeps_its_mode_owner_and_group(tmp_path):
    file = tmp_path / "report.json"
    file.write_text("old")
    file.chmod(0o640)
    if os.geteuid() == 0:
        os.chown(file, 1234, 5678)
    os.utime(file, (0, 0))
    old = file.stat()
    assert run("report", RECORDED, "--json", file).returncode == 0
    new = file.stat()
    assert (new.st_mode, new.st_uid, new.st_gid) == (old.st_mode, old.st_uid, old.st_gid)
    assert new.st_mtime > 0 and file.read_text() != "old"


@pytest.mark.parametrize("path", ["/dev/stderr", "/proc/{parent}/fd/{}", "link"])
@pytest.mark.slow
def test_an_open_descriptor_is_written_to(tmp_path, path):
    file = tmp_path / "job.log"
    file.write_text("earlier\n")
    with file.open("a") as log:
        (tmp_path / "link").symlink_to(f"/dev/fd/{log.fileno()}")
        flags = ("--json", path.format(log.fileno(), parent=os.getpid()))
        done = run("report", RECORDED, *flags, stderr=log, pass_fds=[log.fileno()], cwd=tmp_path)
        log.write("later")
    first, *report, last = file.read_text().splitlines()
    assert (done.returncode, first, last) == (0, "earlier", "later")
    assert json.loads("".join(report))["verdict"] == "pass"


def test_the_api_writes_to_an_open_descriptor_too(tmp_path):
    (tmp_path / "job.log").write_text("earlier\n")
    with (tmp_path / "job.log").open("a") as log:
        (tmp_path / "link").symlink_to(f"/dev/fd/{log.fileno()}")
        nodeproof.fleet(RECORDED, write_limits=tmp_path / "link")
    assert (tmp_path / "job.log").read_text().startswith("earlier\n# Made by")


@pytest.fixture
def pipe(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    return tmp_path / "pipe"


def test_a_pipe_with_no_reader_costs_only_the_timeout(tmp_path, pipe):
    log = tmp_path / "dmesg"
    log.write_text("[    1.000000] usb 1-1: new high-speed USB device\n")
    done = run("health", "--kernel-log", log, "--json", pipe, "--timeout", 0.1, timeout=20)
    assert done.returncode == 2 and "nodeproof health" in done.stdout
    assert len(done.stderr.splitlines()) == 1 and "nobody read it for 0.1 s" in done.stderr


def test_a_reader_that_never_reads_costs_only_the_timeout(tmp_path, pipe):
    flags = ("--html", pipe, "--json", tmp_path / "again.json", "--timeout", 0.1)
    with pipe.open("r+b", buffering=0):
        done = run("report", RECORDED, *flags, timeout=20)
    assert done.returncode == 2 and "nobody read it" in done.stderr
    assert nodeproof.load(tmp_path / "again.json").verdict == "pass"


def test_a_reader_that_comes_late_gets_everything(pipe):
    process = start("report", RECORDED, "--quiet", "--json", pipe)
    assert process.stdout.readline() == "pass\n"
    time.sleep(0.1)
    assert json.loads(pipe.read_text())["verdict"] == "pass"
    assert (*process.communicate(), process.returncode) == ("", "", 0)


@pytest.mark.slow
def test_a_signal_ends_the_wait_for_stdout_and_for_a_pipe(pipe):
    """The page is larger than the pipe of stdout, of which this test reads only the start."""
    with start("report", RECORDED, "--html", "-", "--json", pipe) as process:
        try:
            assert select.select([process.stdout], [], [], 10)[0]
            process.send_signal(signal.SIGTERM)
            assert process.wait(20) == 3
            assert process.stderr.read().count("a signal came") == 2
        finally:
            process.kill()
