"""The host's threads, pinned to their cores, that run launches together."""

import ctypes
import os
import threading
from collections.abc import Sequence
from contextlib import suppress
from ctypes import c_int64, c_void_p

from nodeproof.devices.protocol import Buffer, Kernel, Launch
from nodeproof.kernels.jit import Library
from nodeproof.kernels.program import template
from nodeproof.model.errors import DeviceError
from nodeproof.system.cpus import Domain

_libc = ctypes.CDLL(None)
_ANY_NODE = -1
_STACK_BYTES = 8 * 2**20
_PAGE_BYTES = 4096
_PAGES_PER_HUGE_PAGE = 512


class _Launch(ctypes.Structure):
    _fields_ = (
        ("kernel", c_void_p),
        ("arguments", c_void_p),
        ("items", c_int64),
        ("items_per_call", c_int64),
        ("node", c_int64),
        ("next_item_and_padding", c_int64 * 11),
    )


class _Orders(ctypes.Structure):
    _fields_ = (("launches", c_void_p), ("count", c_int64))


def _touching(library: Library, buffer: Buffer) -> Launch:
    kernel = Kernel(library.address("touch"), _PAGES_PER_HUGE_PAGE)
    return Launch(kernel, -(-buffer.size_bytes // _PAGE_BYTES), [buffer])


class Team:
    def __init__(self, domains: Sequence[Domain]) -> None:
        self._library = Library(template("nodeproof.devices", "team.ll"))
        self._orders = _Orders()
        self._barrier = (c_int64 * 16)()  # More than any libc's pthread_barrier_t.
        self._threads = [
            threading.Thread(target=self._serve, args=(domain, number), daemon=True)
            for domain in domains
            for number in range(domain.threads)
        ]
        _libc.pthread_barrier_init(self._barrier, None, len(self._threads) + 1)
        # Kernels keep their scratch on the stack. With no limit set, a thread's would be 2 MiB.
        threading.stack_size(_STACK_BYTES)
        try:
            for thread in self._threads:
                thread.start()
        except RuntimeError as error:
            cure = "Raise the limit on processes (ulimit -u, pids.max), or allow fewer cores."
            raise DeviceError(f"cannot start a thread on each core: {error}", cure=cure) from None

    def _serve(self, domain: Domain, number: int) -> None:
        # Under a CPU quota the scheduler places us, or every container would take the same cores.
        cpus = [domain.cpus[number]] if domain.threads == len(domain.cpus) else domain.cpus
        with suppress(OSError):  # The cpuset has shrunk since we looked.
            os.sched_setaffinity(0, cpus)
        signature = ctypes.CFUNCTYPE(None, c_void_p, c_void_p, c_void_p, c_int64)
        signature(self._library.address("serve"))(
            ctypes.addressof(self._orders),
            self._barrier,
            ctypes.cast(_libc.pthread_barrier_wait, c_void_p),
            domain.node or 0,
        )

    def run(self, launches: Sequence[Launch]) -> None:
        table = (_Launch * len(launches))()
        packed = [launch.packed() for launch in launches]
        for row, launch, arguments in zip(table, launches, packed, strict=True):
            node = getattr(launch.arguments[0], "numa_node", None)
            row.kernel = launch.kernel.handle
            row.arguments = ctypes.addressof(arguments)
            row.items = launch.items
            row.items_per_call = launch.kernel.items_per_group
            row.node = _ANY_NODE if node is None else node
        self._orders.launches, self._orders.count = ctypes.addressof(table), len(launches)
        try:
            _libc.pthread_barrier_wait(self._barrier)
        finally:  # Even after Ctrl-C the table must outlive the threads' use of it.
            _libc.pthread_barrier_wait(self._barrier)

    def touch(self, buffer: Buffer) -> None:
        self.run([_touching(self._library, buffer)])

    def dismiss(self) -> None:
        self._orders.count = -1
        _libc.pthread_barrier_wait(self._barrier)
        for thread in self._threads:
            thread.join()


class Solo:
    """Runs launches in the calling thread, for one of many ranks on a node."""

    def __init__(self) -> None:
        self._library = Library(template("nodeproof.devices", "team.ll"))
        self._kernel = ctypes.CFUNCTYPE(None, c_void_p, c_int64, c_int64)

    def run(self, launches: Sequence[Launch]) -> None:
        for launch in (launch for launch in launches if launch.items):
            self._kernel(launch.kernel.handle)(launch.packed(), 0, launch.items)
        self._kernel(self._library.address("fence"))(None, 0, 0)

    def touch(self, buffer: Buffer) -> None:
        self.run([_touching(self._library, buffer)])

    def dismiss(self) -> None:
        pass
