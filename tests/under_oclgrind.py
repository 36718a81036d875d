"""Runs every C kernel on small, ragged buffers. test_opencl.py starts this under Oclgrind."""

import sys

from nodeproof import devices
from nodeproof.checks.memtest import selftest
from nodeproof.checks.memtest.sweeper import Sweeper
from nodeproof.devices.protocol import Launch
from nodeproof.kernels.program import Program


def memtest(device):
    sweeper = Sweeper(device)
    # Two work-groups and a bit, then a single word.
    chunks = [device.allocate(size) for size in (16 * 1100, 16)]
    for test in (0, 1, 2, 5, 7, 8):
        assert selftest._trial(sweeper, chunks, "flips", test, seed=1).caught
    for test in (6, 11):
        assert selftest._trial(sweeper, [chunks[1], device.allocate(80)], "flips", test, 1).caught


def careless(device):
    source = "KERNEL void stray(GLOBAL u32 *data) { data[0] = THREAD; data[THREAD + 1] = 1; }"
    kernel = device.build(Program(("stray",), lambda: source, str, threads=4))["stray"]
    queue = device.queue()
    queue.launch([Launch(kernel, 4, [device.allocate(16)])])
    queue.finish()


if __name__ == "__main__":
    info = devices.survey("opencl")[0]
    assert "Oclgrind" in info.model
    globals()[sys.argv[1]](devices.open_device(info))
    print("done")
