"""What the benchmarks share: running a command, and a table of figures beside their limits."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager

from nodeproof.checks.memtest.catalogue import TESTS, Setup
from nodeproof.checks.memtest.region import Region
from nodeproof.checks.memtest.sweeper import Sweeper
from nodeproof.devices import open_device
from nodeproof.model.memtest import MemtestPlan
from nodeproof.model.seeds import key_for


class Table:
    def __init__(self, title):
        print(title, flush=True)
        self.missed = 0

    def row(self, what, value, unit="", least=None, most=None):
        limit = f">= {least:g}" if least is not None else f"<= {most:g}" if most is not None else ""
        met = (least is None or value >= least) and (most is None or value <= most)
        self.missed += not met
        print(
            f"  {what:<58}{value:>10.5g} {unit:<5}{limit:<9}{'' if met else 'MISSED'}", flush=True
        )

    def finish(self):
        sys.exit(1 if self.missed else 0)


def timed_report(*arguments):
    """Seconds for the whole command with a cold compile cache, and its report."""
    with tempfile.TemporaryDirectory() as cache:
        started = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-m", "nodeproof", *arguments, "--json", "-"],
            stdout=subprocess.PIPE,
            env={**os.environ, "NODEPROOF_CACHE_DIR": cache},
            check=True,
        )
        return time.perf_counter() - started, json.loads(done.stdout)


def measurement(result, name, **params):
    matching = (m for m in result["measurements"] if m["name"] == name and m["params"] == params)
    return next(matching)["value"]


class Memory:
    """A claimed region, and the product's own sweeps on it."""

    def __init__(self, sweeper, region):
        self.sweeper, self.chunks = sweeper, region.chunks
        self.size_bytes, self.free_bytes = region.size_bytes, region.free_bytes

    def sweeps(self, test, iterations=100):
        return TESTS[test].sweeps(Setup(key_for(1, 1, test), self.size_bytes // 16, iterations))

    def run(self, test, iterations=100):
        """Wall seconds, and each sweep's GB/s."""
        started = time.perf_counter()
        outcomes = [self.sweeper.run(sweep, self.chunks) for sweep in self.sweeps(test, iterations)]
        seconds = time.perf_counter() - started
        assert not any(o.mismatches or o.words_verified != o.words_due for o in outcomes)
        return seconds, [outcome.bytes_moved / outcome.seconds / 1e9 for outcome in outcomes]


@contextmanager
def claimed(info, size=None):
    device = open_device(info)
    sweeper = Sweeper(device)
    for test in TESTS:
        sweeper.load(test.sweeps(Setup(0, 2, 1)))
    region = Region(device, MemtestPlan(tests=(), size=size))
    list(region.grow())
    yield Memory(sweeper, region)
    while region.chunks:
        region.release_smallest()
    sweeper.close()
    device.close()
