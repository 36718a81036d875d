"""Matrix elements a second, beside madgraph4gpu.

Usage: python matrix_elements.py FOLDER    on the CPU, in turns with the peer
       python matrix_elements.py --gpu     on cuda:0, beside the peer's figures for an H100

FOLDER holds the peer's ee_mumu.sa to gg_ttggg.sa. In each, check_cpp.exe has been built with
FPTYPE=d and USEBUILDDIR=1, for BACKEND=cppnone and for BACKEND=cppavx2.
"""

import os
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from statistics import median
from typing import NamedTuple

from harness import Table, timed_report

TURNS = 3


class Peer(NamedTuple):
    folder: str
    # Blocks, threads and iterations that keep it busy for a fifth of a second or more.
    work: tuple[int, int, int]
    least_avx2: float
    # Measured at its commit 82c6b1b0, in double.
    on_h100: float
    least_h100: float


PEERS = {
    "eemumu": Peer("ee_mumu", (16, 256, 200), 20, 1.67e9, 10),
    "ggtt": Peer("gg_tt", (16, 256, 40), 8, 2.47e8, 15),
    "ggttg": Peer("gg_ttg", (16, 256, 5), 8, 4.63e7, 8),
    "ggttgg": Peer("gg_ttgg", (4, 256, 2), 8, 1.63e6, 25),
    "ggttggg": Peer("gg_ttggg", (1, 96, 1), 12, 4.47e4, 50),
}
LEAST_SCALAR = 5
LEAST_VECTOR_GAIN = {"double": 3, "float": 6}


def peer_rate(folder, process, level):
    pattern = f"{PEERS[process].folder}.sa/SubProcesses/P1_*/build.{level}_d_*/check_cpp.exe"
    program = next(Path(folder).resolve().glob(pattern), None)
    if program is None:
        sys.exit(f"there is no {pattern} in {folder}")
    output = subprocess.check_output(
        [program, "-p", *map(str, PEERS[process].work)],
        cwd=program.parents[1],
        env={**os.environ, "OMP_NUM_THREADS": "1"},
        text=True,
    )
    return float(re.search(r"EvtsPerSec\[MECalcOnly\].*= \( *(\S+)", output)[1])


def our_rates(report, device):
    """By process, level and precision."""
    (result,) = (result for result in report["results"] if result["device"] == device)
    return {
        (m["params"]["process"], m["params"]["simd"], m["params"]["precision"]): m["value"]
        for m in result["measurements"]
    }


def slowest_build(table, report):
    cells = (cell for result in report["results"] for cell in result["evidence"]["cells"])
    cell = max(cells, key=lambda cell: cell["build_s"])
    what = f"slowest build: {', '.join(cell['case'].values())}"
    table.row(what, cell["build_s"], "s", most=5)


def ratio(table, what, ours, theirs, least=None):
    table.row(f"{what}: {ours:.3g} over {theirs:.3g}", ours / theirs, "x", least=least)


def on_cpu(folder):
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    seconds, report = timed_report("compute", "--device", "host")
    table = Table(f"{report['host']['cpu']}, one core, median of {TURNS} turns")
    table.row("nodeproof compute, cold cache", seconds, "s", most=40)
    slowest_build(table, report)
    for level, most in (("quick", 10), ("standard", 30)):
        seconds, report = timed_report("check", "--level", level, "--device", "host")
        table.row(f"nodeproof check --level {level}, cold cache", seconds, "s", most=most)
    for process, peer in PEERS.items():
        samples = defaultdict(list)
        for _ in range(TURNS):
            for level in ("none", "avx2"):
                samples[level, "peer"].append(peer_rate(folder, process, level))
            only = ("--process", process, "--simd", "none,avx2", "--device", "host")
            for key, rate in our_rates(timed_report("compute", *only)[1], "host").items():
                samples[key[1:]].append(rate)
        rates = {key: median(values) for key, values in samples.items()}
        for level, least in (("avx2", peer.least_avx2), ("none", LEAST_SCALAR)):
            what = f"{process}, {level}, to the peer's"
            ratio(table, what, rates[level, "double"], rates[level, "peer"], least)
        for precision, least in LEAST_VECTOR_GAIN.items():
            what, least = (
                f"{process}, {precision}, avx2 to none",
                least if "gg" in process else None,
            )
            ratio(table, what, rates["avx2", precision], rates["none", precision], least)
    table.finish()


def on_gpu():
    seconds, report = timed_report("compute", "--device", "cuda:0,host")
    card, host = our_rates(report, "cuda:0"), our_rates(report, "host")
    table = Table(f"{report['devices'][0]['model']}, on {report['host']['cpu']}")
    table.row("nodeproof compute, cold cache", seconds, "s")
    slowest_build(table, report)
    for process, peer in PEERS.items():
        double, single = card[process, "gpu", "double"], card[process, "gpu", "float"]
        ratio(table, f"{process}, to the peer on an H100", double, peer.on_h100, peer.least_h100)
        ratio(table, f"{process}, float to double", single, double, 1.6)
    for (process, level, precision), rate in host.items():
        if level == "avx512":
            scalar = host[process, "none", precision]
            ratio(table, f"{process}, {precision}, avx512 to none", rate, scalar)
    table.finish()


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    if sys.argv[1] == "--gpu":
        on_gpu()
    else:
        on_cpu(sys.argv[1])
