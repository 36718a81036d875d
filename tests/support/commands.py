"""Running the real commands, and reaching into them from outside."""

import json
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import psutil

from support import planting

NODEPROOF = [sys.executable, "-m", "nodeproof"]
CUDA_MEMTEST = [sys.executable, "-m", "nodeproof.cli.legacy.main"]
# The shortest run that gives a whole report.
SMALL_MEMTEST = ("memtest", "--device", "host", "--size", "1MiB", "--tests", "2")


def run(*arguments, command=NODEPROOF, env=None, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "timeout": 90, **options}
    words = [*command, *map(str, arguments)]
    return subprocess.run(words, text=True, env={**os.environ, **(env or {})}, **options)


def report_of(*arguments, **options):
    done = run(*arguments, "--json", "-", **options)
    assert done.stderr == ""
    return done.returncode, json.loads(done.stdout)


def start(*arguments, command=NODEPROOF, env=None):
    return subprocess.Popen(
        [*command, *map(str, arguments)],
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env={**os.environ, **(env or {})},
        start_new_session=True,
    )


def patched(folder, code):
    """An environment in which every Python process first runs `code`, to change Python itself.

    What changes nodeproof belongs in `support.faults`.
    """
    (folder / "prelude.py").write_text(textwrap.dedent(code))
    return {planting.PRELUDE: str(folder / "prelude.py")}


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (answer := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return answer


def region_of(parent, size_bytes):
    """The worker that holds a mapping of exactly this size, and its address, or None."""
    for worker in psutil.Process(parent.pid).children():
        try:
            lines = Path(f"/proc/{worker.pid}/maps").read_text().splitlines()
        except OSError:
            continue
        for line in lines:
            first, last = (int(end, 16) for end in line.split()[0].split("-"))
            if last - first == size_bytes:
                return worker, first
    return None


def codes(report):
    """Of the findings that weigh."""
    findings = (finding for result in report["results"] for finding in result["findings"])
    return {finding["code"] for finding in findings if finding["severity"] != "info"}


def measured(result, name):
    return [entry for entry in result["measurements"] if entry["name"] == name]
