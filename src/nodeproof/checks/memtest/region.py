"""Claims a device's memory, chunk by chunk, and leaves it enough to live on."""

from collections.abc import Iterator

from nodeproof.checks.memtest.model import MemtestPlan
from nodeproof.devices.protocol import Buffer, Device
from nodeproof.model.errors import DeviceError, OutOfMemoryError
from nodeproof.model.hardware import DeviceInfo
from nodeproof.model.quantities import GIB, MIB, whole_words
from nodeproof.system import memory

_CHUNK_BYTES = GIB
# Keeps a launch under 100 ms even at 3 GB/s.
_WATCHDOG_CHUNK_BYTES = 128 * MIB
_SMALLEST_CHUNK_BYTES = MIB
_HUGE_PAGE_BYTES = 2 * MIB


def reserve_bytes(info: DeviceInfo, free_bytes: int) -> int:
    if info.shares_host_memory:
        # A driver that runs out of unified memory can hang the whole machine.
        return max(free_bytes // (10 if info.backend == "host" else 4), 256 * MIB)
    return free_bytes // 10 if info.watchdog else min(free_bytes // 100, 256 * MIB)


class Region:
    def __init__(self, device: Device, plan: MemtestPlan) -> None:
        if plan.mapped and not device.reaches_pinned:
            cure = "Use the card's own back end, cuda or hip."
            raise DeviceError("this driver moves host memory to the GPU before a kernel", cure=cure)
        self._device = device
        self._allocate = device.allocate_pinned if plan.mapped else device.allocate
        self.chunks: list[Buffer] = []
        self.size_bytes = 0
        self.free_bytes = self._free_now()
        self._reserve_bytes = reserve_bytes(device.info, self.free_bytes)
        ours = max(0, self.free_bytes - self._reserve_bytes)
        if plan.allowance_bytes is not None:
            ours = min(ours, plan.allowance_bytes)
        wanted = plan.size.of(ours) if plan.size else ours
        self.wanted_bytes = whole_words(min(wanted, plan.max_bytes or wanted))
        # A GPU's own memory is safe to ask for to the last byte. The host's is not.
        most = ours if device.info.shares_host_memory else self.wanted_bytes
        self._goal_bytes = whole_words(min(self.wanted_bytes, most))

    def _free_now(self) -> int:
        free = self._device.free_bytes()
        return min(free, memory.available_bytes()) if self._device.info.shares_host_memory else free

    def _chunk_bytes(self) -> int:
        info = self._device.info
        largest = _WATCHDOG_CHUNK_BYTES if info.watchdog else _CHUNK_BYTES
        largest = min(largest, (info.max_buffer_bytes or largest) // MIB * MIB)
        nodes = len(info.numa_nodes)
        if nodes < 2 or not self._goal_bytes:
            return largest
        # The same number of chunks on each node, or some nodes' cores would stand idle.
        count = nodes * -(-self._goal_bytes // (nodes * largest))
        return _HUGE_PAGE_BYTES * -(-self._goal_bytes // (count * _HUGE_PAGE_BYTES))

    def _take(self, size_bytes: int) -> bool:
        # Others allocate too, and touching a page that is not there gets us killed.
        shared = self._device.info.shares_host_memory
        if shared and self._free_now() - size_bytes < 0.9 * self._reserve_bytes:
            return False
        try:
            self.chunks.append(self._allocate(size_bytes))
        except OutOfMemoryError:
            return False
        self.size_bytes += size_bytes
        return True

    def grow(self) -> Iterator[None]:
        """Yields after each chunk, so that the caller can tell of progress, or stop."""
        chunk_bytes = self._chunk_bytes()
        while missing := self._goal_bytes - self.size_bytes:
            size_bytes = min(chunk_bytes, missing)
            if self._take(size_bytes):
                yield
            elif size_bytes <= _SMALLEST_CHUNK_BYTES:
                return
            else:
                chunk_bytes = max(size_bytes // 2 // MIB * MIB, _SMALLEST_CHUNK_BYTES)

    def release_smallest(self) -> None:
        smallest = min(self.chunks, key=lambda chunk: chunk.size_bytes)
        self.chunks.remove(smallest)
        self.size_bytes -= smallest.size_bytes
        self._device.release(smallest)
