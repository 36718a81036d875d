"""Running the real commands, and reaching into them from outside."""

import json
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import psutil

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
    """An environment in which every Python process, workers too, first runs `code`."""
    (folder / "site").mkdir(exist_ok=True)
    (folder / "site" / "sitecustomize.py").write_text(textwrap.dedent(code))
    paths = [str(folder / "site"), os.environ.get("PYTHONPATH")]
    return {"PYTHONPATH": os.pathsep.join(filter(None, paths))}


def on_machine(folder, machine, code=""):
    """An environment in which nodeproof sees a made-up machine."""
    swap = "import pathlib, nodeproof.system.files as files\n"
    swap += f"files.ROOT = pathlib.Path({str(machine.root)!r})\n"
    return patched(folder, swap + textwrap.dedent(code))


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


def flip_before_each_verify(device):
    """Code for `patched`: on this device alone, bit 3 at offset 0x100040 will not stay put."""
    return f"""
        import nodeproof.checks.memtest.sweeper as sweeper
        run = sweeper.Sweeper.run
        def damaged(self, sweep, chunks, *rest):
            if self.device.info.name == {device!r} and sweep.verifies:
                (byte,) = self.queue.read(chunks[0], 0x100040, 1)
                self.queue.write(chunks[0], 0x100040, bytes([byte ^ 8]))
            return run(self, sweep, chunks, *rest)
        sweeper.Sweeper.run = damaged
    """


def after_each_product(condition, spoil):
    """Code for `patched`. `number` counts the products from the first that is kept."""
    return f"""
        import itertools, nodeproof.checks.burn.furnace as furnace
        light = furnace.Furnace.light
        def spoilt_light(self, *arguments):
            multiply, numbers, queue = self._multiplier.multiply, itertools.count(-1), self._queue
            def spoilt(outputs, *rest):
                multiply(outputs, *rest)
                for output, number in zip(outputs, numbers):
                    if {condition}:
                        {spoil}
            self._multiplier.multiply = spoilt
            return light(self, *arguments)
        furnace.Furnace.light = spoilt_light
    """


FLIP = "queue.write(output, 8, bytes([queue.read(output, 8, 1)[0] ^ 1]))"
