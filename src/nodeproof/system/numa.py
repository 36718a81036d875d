"""Placing memory on a NUMA node by first touch, and seeing where it went."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

from nodeproof.system import cpus

_GET_MEMPOLICY = {"x86_64": 239, "aarch64": 236, "ppc64le": 260}
_NODE_OF_ADDRESS = 3


@contextmanager
def near(node: int | None) -> Iterator[None]:
    """Runs this thread on the node's cores, if any of them is allowed to us."""
    before = os.sched_getaffinity(0)
    cores = next((domain.cpus for domain in cpus.domains() if domain.node == node), before)
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def node_of(address: int) -> int | None:
    node = ctypes.c_int()
    number = _GET_MEMPOLICY.get(platform.machine(), -1)
    arguments = (ctypes.c_long(value) for value in (0, 0, address, _NODE_OF_ADDRESS))
    refused = ctypes.CDLL(None).syscall(ctypes.c_long(number), ctypes.byref(node), *arguments)
    return None if refused else node.value
