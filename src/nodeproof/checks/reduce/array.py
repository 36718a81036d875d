"""The array on a device, in as many buffers as that takes."""

import ctypes
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from nodeproof.checks.reduce import golden, programs
from nodeproof.checks.reduce.model import ELEMENT_BYTES, MANAGED_SHARE, ReducePlan
from nodeproof.devices.payload import Payloads
from nodeproof.devices.protocol import Buffer, Device, ManagesMemory
from nodeproof.model.errors import DeviceError, OutOfMemoryError
from nodeproof.model.quantities import GIB, MIB, WORD_BYTES, format_size
from nodeproof.model.wrong_data import WrongData
from nodeproof.system import memory

# One launch covers a buffer, and HIP counts a launch's threads in 32 bits.
_MOST_BUFFER_BYTES = 16 * GIB
# Of the host's memory, for the kernels that are still to be compiled and for the golden sum.
_SPARE_BYTES = 64 * MIB
_NO_ROOM_CURE = "Stop the other processes that hold this memory, or give reduce fewer --elements."


class Part(NamedTuple):
    buffer: Buffer
    offset: int
    elements: int
    key: int


class Array:
    """The last word is filled to its end, so a kernel that reads too far gets a wrong sum."""

    def __init__(self, device: Device, plan: ReducePlan, key: int) -> None:
        self._device, self._plan, self._key = device, plan, key
        self._payloads = Payloads(device, programs.formula_for(plan.dtype, plan.fill))
        self.parts: list[Part] = []

    def _buffer_bytes(self) -> int:
        info = self._device.info
        # A buffer on each NUMA node puts every core and memory controller to work.
        share = self._plan.size_bytes // max(1, len(info.numa_nodes))
        most = min(info.max_buffer_bytes or _MOST_BUFFER_BYTES, _MOST_BUFFER_BYTES)
        return min(share - share % MIB + MIB, most - most % WORD_BYTES)

    def _check_room(self) -> None:
        room_bytes = self._device.free_bytes()
        if self._plan.memory == "managed":
            room_bytes = int(MANAGED_SHARE * min(room_bytes, memory.available_bytes()))
        elif self._device.info.shares_host_memory:
            room_bytes = min(room_bytes, max(0, memory.available_bytes() - _SPARE_BYTES))
        if self._plan.size_bytes > room_bytes:
            needed, room = format_size(self._plan.size_bytes), format_size(room_bytes)
            message = f"the array needs {needed}, and there is room for {room}"
            raise OutOfMemoryError(message, cure=_NO_ROOM_CURE)

    def _managed(self, size_bytes: int, key: int) -> Buffer:
        """The CPU writes it, so its pages are on the host until a kernel touches them."""
        if not isinstance(self._device, ManagesMemory):
            raise DeviceError(f"{self._device.info.name} has no managed memory")
        buffer = self._device.allocate_managed(size_bytes)
        address = buffer.handle
        for values in golden.slices(self._plan, key, size_bytes // ELEMENT_BYTES[self._plan.dtype]):
            ctypes.memmove(address, values.ctypes.data, values.nbytes)
            address += values.nbytes
        return buffer

    def fill(self) -> Iterator[Part]:
        """Allocates and fills one buffer at each step."""
        self._check_room()
        plan, step = self._plan, self._buffer_bytes()
        for offset in range(0, max(1, plan.size_bytes), step):
            used = min(step, plan.size_bytes - offset)
            size_bytes = max(WORD_BYTES, used + -used % WORD_BYTES)
            key = (self._key + offset // 8) % 2**64
            if plan.memory == "managed":
                buffer = self._managed(size_bytes, key)
            else:
                buffer = self._device.allocate(size_bytes)
                self._payloads.fill(buffer, key)
                self._payloads.queue.finish()
            self.parts.append(Part(buffer, offset, used // ELEMENT_BYTES[plan.dtype], key))
            yield self.parts[-1]

    def damage(self) -> WrongData | None:
        """The words that no longer hold what was written, in the first buffer that has any."""
        for part in self.parts:
            if found := self._payloads.check(part.buffer, part.key, part.key):
                return replace(found, first_offset=part.offset + (found.first_offset or 0))
        return None

    def close(self) -> None:
        while self.parts:
            self._device.release(self.parts.pop().buffer)
        self._payloads.close()
