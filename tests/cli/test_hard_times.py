"""A full disk, a closed pipe, a bug and the like give a right result or a clear message."""

import json
import os
import resource

import pytest

from support.commands import CUDA_MEMTEST, NODEPROOF, SMALL_MEMTEST, run
from support.faults.process import bug_in, divide_by_zero
from support.fleets import gpu_node


def redirected(redirection, command=NODEPROOF):
    return ["sh", "-c", f'exec "$@" {redirection}', "sh", *command]


def into_a_closed_pipe(*arguments):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as pipe:
        return run(*arguments, stdout=pipe)


def test_a_full_disk_loses_only_the_file():
    done = run(*SMALL_MEMTEST, "--json", "/dev/full")
    assert done.returncode == 2 and done.stdout.startswith("PASS")
    assert (
        done.stderr == "nodeproof: --json '/dev/full' cannot be written: No space left on device\n"
    )


@pytest.mark.slow
@pytest.mark.parametrize("output", [(), ("--json", "-")])
def test_a_closed_pipe_changes_nothing(output):
    done = into_a_closed_pipe(*SMALL_MEMTEST, *output)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "redirection", "code", "said"),
    [
        (SMALL_MEMTEST, "<&- >&- 2>&-", 0, ""),
        (SMALL_MEMTEST, ">/dev/full", 2, "No space left"),
        (SMALL_MEMTEST, ">/dev/full 2>/dev/full", 2, ""),
        ((*SMALL_MEMTEST, "--inject", "1"), ">/dev/full 2>/dev/full", 1, ""),
        (["--version"], ">/dev/full", 2, "No space left"),
        (["--help"], ">/dev/full", 2, "No space left"),
        (["chekc"], "2>/dev/full", 2, ""),
    ],
)
def test_only_a_fault_gives_exit_1_whatever_the_streams(arguments, redirection, code, said):
    done = run(*arguments, command=redirected(redirection))
    assert done.returncode == code
    assert said in done.stderr and len(done.stderr.splitlines()) == bool(said)


def test_help_to_a_closed_pipe_is_no_fault():
    done = into_a_closed_pipe("--help")
    assert (done.returncode, done.stderr) == (2, "")


@pytest.mark.parametrize("command", [[*NODEPROOF, *SMALL_MEMTEST], CUDA_MEMTEST])
def test_a_bug_of_our_own_is_incomplete_and_never_a_fault(plant, command):
    done = run(command=command, env=plant(bug_in("session")))
    said = [line for line in done.stderr.splitlines() if "no GPUs found" not in line]
    assert done.returncode == 3 and len(said) == 1
    line = divide_by_zero.__code__.co_firstlineno + 1
    assert "ZeroDivisionError" in done.stderr and f"process.py:{line}" in done.stderr


def test_a_disk_that_fills_keeps_the_old_report_and_needs_no_cache(tmp_path):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    (tmp_path / "report.json").write_text("the last run's")
    environment = {"NODEPROOF_CACHE_DIR": str(tmp_path), "PYTHONDONTWRITEBYTECODE": "1"}
    done = run(
        *SMALL_MEMTEST, "--json", tmp_path / "report.json", env=environment, preexec_fn=small_disk
    )
    assert done.returncode == 2 and done.stdout.startswith("PASS")
    assert "report.json' cannot be written" in done.stderr
    assert [file.read_text() for file in tmp_path.iterdir()] == ["the last run's"]


def test_a_report_whose_facts_do_not_fit_is_refused_by_name(tmp_path):
    report = gpu_node()
    memtest = next(result for result in report["results"] if result["check"] == "memtest")
    for entry in memtest["measurements"]:
        entry["params"] = {}
    (tmp_path / "edited.json").write_text(json.dumps(report))
    done = run("report", tmp_path / "edited.json")
    assert done.returncode == 2 and len(done.stderr.splitlines()) == 1
    assert "edited.json" in done.stderr


def test_no_output_replaces_the_limits_file(tmp_path):
    (tmp_path / "site.toml").write_text("gpus = 8\n")
    done = run(*SMALL_MEMTEST, "--limits", "site.toml", "--json", "site.toml", cwd=tmp_path)
    assert done.returncode == 2 and (tmp_path / "site.toml").read_text() == "gpus = 8\n"
