"""The sums beside their peers in the same run.

Usage: python sums.py [--gpu]
With --gpu, cuda:0 beside CUB, which nvcc builds; the limits are for an H100. Else the host beside
numpy.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np

from harness import Table, claimed, gpu_title, host_title, median_turn
from nodeproof.checks.reduce import job
from nodeproof.checks.reduce.model import DTYPES
from nodeproof.checks.reduce.plan import parse_plan
from nodeproof.devices import host_survey, survey
from nodeproof.model.messages import Job, Update
from nodeproof.model.quantities import GIB, Size

# On an H100: CUB's for 2^24 elements, and the naive kernel's with 32-bit atomics.
CUB_US, NAIVE_US = 33.2, 410


def figures(info, elements, dtype="int32"):
    """By kernel and name. A kernel with a wrong sum has no time."""
    events = []
    plan = parse_plan(elements=elements, dtype=dtype)
    job.run(Job(check="reduce", devices=(info,), plan=plan, seed=1), events.append)
    result = [event for event in events if isinstance(event, Update)][-1].result
    return {(entry.params["kernel"], entry.name): entry.value for entry in result.measurements}


def read_sweep_rate(info, size_bytes):
    """GB/s of the memory test's sweep that only reads and compares."""
    with claimed(info, Size(bytes=size_bytes)) as memory:
        *earlier, last = memory.sweeps(2)
        for sweep in earlier:
            memory.sweeper.run(sweep, memory.chunks)
        outcomes = [memory.sweeper.run(last, memory.chunks) for _ in range(15)]
    assert all(o.bytes_moved == size_bytes and not o.mismatches for o in outcomes)
    return size_bytes / statistics.median(outcome.seconds for outcome in outcomes) / 1e9


def start_nvcc(info, program):
    if not shutil.which("nvcc"):
        return None
    source = Path(__file__).with_name("cub_sum.cu")
    return subprocess.Popen(["nvcc", "-O3", f"-arch={info.architecture}", "-o", program, source])


def gpu(folder):
    info = survey("cuda")[0]
    table = Table(gpu_title())
    nvcc = start_nvcc(info, folder / "cub_sum")
    small = figures(info, 2**24)
    tuned, naive = small["tuned", "time"], small["naive", "time"]
    table.gain("2^24 int32", tuned, "us", "our naive kernel's", naive, least=15)
    table.gain("the same", tuned, "us", "a naive 32-bit sum's recorded", NAIVE_US, least=15)
    rate, sweep = figures(info, 2**30)["tuned", "bandwidth"], read_sweep_rate(info, 4 * GIB)
    if nvcc and nvcc.wait() == 0:
        output = subprocess.check_output([folder / "cub_sum", str(2**24), str(2**30)])
        cub, cub_large = map(float, output.split())
        table.gain("the same", tuned, "us", "CUB's", cub, least=1)
        table.share("2^30 int32", rate, "GB/s", "CUB's", 4 * GIB / cub_large / 1e3)
    else:
        table.gain("the same", tuned, "us", "CUB's recorded", CUB_US, least=1)
    table.share("2^30 int32", rate, "GB/s", "a read sweep's", sweep, least=97)
    table.row("2^31 + 5 int32 is exact", ("tuned", "time") in figures(info, 2**31 + 5), least=1)
    table.finish()


def one_core_rate(values):
    return figures(host_survey.survey()[0], len(values), values.dtype.name)["tuned", "bandwidth"]


def numpy_rate(values):
    return values.nbytes / statistics.median(timeit.repeat(values.sum, number=1)) / 1e9


def host():
    info = host_survey.survey()[0]
    table = Table(host_title())
    rate, sweep = median_turn(
        lambda: figures(info, 2**28)["tuned", "bandwidth"], lambda: read_sweep_rate(info, GIB)
    )
    table.share("2^28 int32, all cores", rate, "GB/s", "a read sweep's", sweep, least=90)
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    for dtype in DTYPES:
        # Beyond the naive kernel's limit, which would only add to the wait.
        values = np.ones(2**26 + 1, dtype)
        rate, peer = median_turn(
            partial(one_core_rate, values), partial(numpy_rate, values), turns=9
        )
        table.share(f"2^26 {dtype}, one core", rate, "GB/s", "numpy's", peer, least=100)
    table.finish()


if __name__ == "__main__":
    if "--gpu" in sys.argv:
        with tempfile.TemporaryDirectory() as scratch:
            gpu(Path(scratch))
    else:
        host()
