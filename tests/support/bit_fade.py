"""A memory test that waits, so that a test can reach into its worker from outside."""

import json
import os
from contextlib import contextmanager

from support.commands import region_of, wait_for

# No other mapping in a worker has this size.
SIZE = (24 << 20) + 5 * 4096
FADE = ("memtest", "--device", "host", "--size", SIZE, "--tests", "9", "--json", "-")


@contextmanager
def memory_of(worker):
    descriptor = os.open(f"/proc/{worker.pid}/mem", os.O_RDWR)
    yield descriptor
    os.close(descriptor)


def in_second_wait(parent):
    """The worker and its region's address, once test 9 has written ones everywhere."""
    worker, address = wait_for(lambda: region_of(parent, SIZE))
    with memory_of(worker) as memory:
        wait_for(lambda: os.pread(memory, SIZE, address) == b"\xff" * SIZE)
    return worker, address


def finish(parent):
    output, errors = parent.communicate(timeout=60)
    assert errors == "", errors
    return parent.returncode, json.loads(output)
