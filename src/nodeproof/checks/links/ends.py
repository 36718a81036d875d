"""The memories that copies run between. Each is allocated once, and checked by its owner."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from nodeproof.checks.links import programs
from nodeproof.devices.payload import Payloads
from nodeproof.devices.protocol import Buffer, Device, Kernel, Queue
from nodeproof.model.errors import OutOfMemoryError
from nodeproof.model.quantities import MIB

PAGE_BYTES = 4096


def whole_pages(size_bytes: int) -> int:
    return size_bytes // PAGE_BYTES * PAGE_BYTES


class Owner:
    """A device, with the kernels and queues that it works with."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self.payloads = Payloads(device)
        self._queues: list[Queue] = []

    def queue(self, number: int) -> Queue:
        while len(self._queues) <= number:
            self._queues.append(self.device.queue())
        return self._queues[number]

    @cached_property
    def clock(self) -> Queue:
        """It only takes time stamps of what other devices do."""
        return self.device.queue()

    @cached_property
    def copy(self) -> Kernel:
        return self.device.build(programs.COPY)["copy"]

    @cached_property
    def chase(self) -> tuple[Kernel, Buffer]:
        return self.device.build(programs.CHASE)["chase"], self.device.allocate(8)

    @cached_property
    def cycles(self) -> Payloads:
        return Payloads(self.device, programs.next_line)

    def close(self) -> None:
        made = vars(self)  # Asking for a cached property would make it.
        if "chase" in made:
            self.device.release(self.chase[1])
        if "cycles" in made:
            self.cycles.close()
        self.payloads.close()
        self.device.close()


class Part(NamedTuple):
    """A stretch of an end's memory."""

    # As the copier addresses it, and as its owner does. These differ for pinned memory.
    shared: Buffer
    own: Buffer
    owner: Owner


@dataclass(frozen=True, eq=False)
class End:
    owner: Owner
    # The device that allocated the memory.
    holder: Device
    memory: Buffer
    numa_node: int | None = None

    def part(self, offset: int, size_bytes: int) -> Part:
        shared = self.holder.view(self.memory, offset, size_bytes)
        if self.holder is self.owner.device:
            return Part(shared, shared, self.owner)
        return Part(shared, Buffer(size_bytes, shared.host_address), self.owner)


def as_much_as_possible(allocate: Callable[[int], Buffer], size_bytes: int) -> Buffer:
    while True:
        try:
            return allocate(max(whole_pages(size_bytes), MIB))
        except OutOfMemoryError:
            if size_bytes <= MIB:
                raise
            size_bytes //= 2
