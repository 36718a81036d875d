"""However a run ends, no earlier pass stands in for it. Bad usage loses nothing."""

import json
import shutil
import signal
import sys
from pathlib import Path

import psutil
import pytest

import nodeproof
from support.commands import codes, run, start, wait_for
from support.faults.process import killed_while_loading
from support.paths import RECORDED

WAITING = ("memtest", "--device", "host", "--size", "1MiB", "--tests", 9, "--fade-wait", "30s")


@pytest.fixture
def outputs(tmp_path):
    """Yesterday's files, and the flags that name them."""
    (tmp_path / "out").mkdir()
    shutil.copy(RECORDED, tmp_path / "out/node.json")
    (tmp_path / "out/node.html").write_text("PASS")
    return "--json", tmp_path / "out/node.json", "--html", tmp_path / "out/node.html"


def state_of(folder):
    files = {file: file.stat() for file in folder.iterdir()}
    return {file: (file.read_bytes(), one.st_mode, one.st_mtime_ns) for file, one in files.items()}


@pytest.mark.parametrize("command", [("check", "--level", "Quick"), ("links",)])
def test_a_run_that_is_killed_at_once_is_unfinished(plant, outputs, command):
    killed = plant(killed_while_loading())
    assert run(*command, *outputs, env=killed).returncode == -signal.SIGKILL
    _, file, _, page = outputs
    assert nodeproof.load(file) == nodeproof.report(file)
    assert codes(json.loads(file.read_text())) == {"run.unfinished"}
    assert nodeproof.load(file).verdict == nodeproof.fleet(file.parent).verdict == "incomplete"
    assert "INCOMPLETE" in page.read_text() and "PASS" not in page.read_text()
    assert set(file.parent.iterdir()) == {file, page}


def test_other_ranks_leave_the_files_alone(tmp_path, plant, outputs):
    before = state_of(tmp_path / "out")
    killed = plant(killed_while_loading())
    run("comm", "latency", *outputs, env=killed | {"OMPI_COMM_WORLD_RANK": "1"})
    assert state_of(tmp_path / "out") == before


@pytest.mark.parametrize("flags", [("--device", "host:99"), ("--device", "host", "--size", "900T")])
def test_bad_usage_that_shows_late_loses_nothing(tmp_path, outputs, flags):
    outputs[1].chmod(0o600)
    outputs[3].unlink()
    before = state_of(tmp_path / "out")
    assert run("memtest", *flags, *outputs).returncode == 2
    assert state_of(tmp_path / "out") == before


@pytest.mark.parametrize("name", ["SIGUSR1", "SIGXCPU"])
def test_slurms_signals_end_a_run_in_order_and_an_ignored_one_does_not(outputs, name):
    nohup = ["nohup", sys.executable, "-m", "nodeproof"]
    process = start(*WAITING, *outputs[:2], "--quiet", command=nohup)
    (worker,) = wait_for(psutil.Process(process.pid).children)
    ignored = Path(f"/proc/{process.pid}/status").read_text().partition("SigIgn:")[2].split()[0]
    assert int(ignored, 16) >> (signal.SIGHUP - 1) & 1
    process.send_signal(getattr(signal, name))
    said, _ = process.communicate(timeout=20)
    assert (process.returncode, said.split()[:2]) == (3, ["incomplete", "run.interrupted"])
    assert f"interrupted by {name}" in outputs[1].read_text() and not worker.is_running()
