"""The memory test on the host, beside a plain C loop and stressapptest. Needs cc and psutil."""

import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from harness import Table, claimed, measurement, timed_report
from nodeproof.checks.memtest import patterns
from nodeproof.checks.memtest.catalogue import chain
from nodeproof.devices import host_survey
from nodeproof.model.quantities import GIB, MIB, Size

ROUNDS = 5


def our_rate():
    arguments = ("--device", "host", "--size", "1G", "--tests", "10", "--iterations", "20")
    return measurement(timed_report("memtest", *arguments)[1]["results"][0], "bandwidth", test=10)


def c_rate(program):
    return float(subprocess.check_output([program], env={**os.environ, "OMP_PROC_BIND": "true"}))


def stressapptest_rate():
    """Its MB are MiB, and count bytes read and written, as we do."""
    output = subprocess.check_output(["stressapptest", "-M", "1024", "-s", "3"], text=True)
    return float(re.search(r"Memory Copy: [\d.]+M at ([\d.]+)MB/s", output)[1]) * MIB / 1e9


def memory_beyond_the_region(size_bytes):
    """The peak resident memory of the parent and its workers together, less the region."""
    flags = ["--device", "host", "--size", str(size_bytes), "--tests", "0-2,7", "--quiet"]
    command = [sys.executable, "-m", "nodeproof", "memtest", *flags]
    parent, peak = psutil.Popen(command, stdout=subprocess.DEVNULL), 0
    while parent.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, sum(p.memory_info().rss for p in [parent, *parent.children()]))
        time.sleep(0.02)
    assert parent.returncode == 0
    return peak - size_bytes


def main():
    host = host_survey.survey()[0]
    table = Table(f"{host.model}, {host.cores} cores")
    for level, most_s in (("quick", 10), ("standard", 30)):
        seconds, report = timed_report("check", "--level", level, "--device", "host")
        tested = measurement(report["results"][0], "bytes_tested") / GIB
        table.row(f"check --level {level}, cold cache, {tested:g} GiB", seconds, "s", most=most_s)

    with tempfile.TemporaryDirectory() as folder:
        program, source = f"{folder}/invert", Path(__file__).with_name("invert.c")
        subprocess.check_call(["cc", "-O3", "-march=native", "-fopenmp", source, "-o", program])
        # In turns, so that a noisy neighbour slows all three alike.
        rounds = [(our_rate(), c_rate(program), stressapptest_rate()) for _ in range(ROUNDS)]
    ours, plain, stress = map(statistics.median, zip(*rounds, strict=True))
    table.row("test 10 on 1 GiB", ours, "GB/s")
    table.row(f"  of a plain C loop's {plain:.1f} GB/s", 100 * ours / plain, "%", least=90)
    table.row(f"  of stressapptest's {stress:.1f} GB/s", 100 * ours / stress, "%", least=100)

    for size in (GIB, 10 * GIB):
        beyond = memory_beyond_the_region(size) / MIB
        table.row(f"memory in use beyond a region of {size // GIB} GiB", beyond, "MiB", most=300)
    with claimed(host, Size(bytes=GIB)) as memory:
        for test in (1, 2, 5, 6, 7, 8, 11):
            table.row(f"test {test}, median sweep", statistics.median(memory.run(test)[1]), "GB/s")
        outcome = memory.sweeper.run(chain(patterns.solid, [0])[1], memory.chunks)
        assert outcome.mismatches == GIB // 8
        table.row("a sweep of 1 GiB in which every value is wrong", outcome.seconds, "s")
    table.finish()


if __name__ == "__main__":
    main()
