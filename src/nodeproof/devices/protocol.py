"""All that a check may ask of a device. Any call may raise `DeviceError`."""

import ctypes
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from nodeproof.kernels.program import Program
from nodeproof.model.hardware import DeviceInfo


@dataclass(frozen=True, eq=False)
class Buffer:
    size_bytes: int
    # An address, or whatever else the back end names memory by.
    handle: Any
    numa_node: int | None = None
    swappable: bool = False
    # Where the CPU finds pinned memory.
    host_address: int | None = None


@dataclass(frozen=True, eq=False)
class Kernel:
    handle: Any
    items_per_group: int
    threads: int = 1

    def groups(self, items: int) -> int:
        return -(-items // self.items_per_group)


class Launch(NamedTuple):
    """Integers are passed as 64 bits, unsigned. A launch runs near its first argument's memory."""

    kernel: Kernel
    items: int
    arguments: Sequence[Buffer | int]

    def packed(self) -> ctypes.Array[ctypes.c_uint64]:
        """The arguments end to end, for back ends whose buffers are addresses."""
        values = [value.handle if isinstance(value, Buffer) else value for value in self.arguments]
        return (ctypes.c_uint64 * len(values))(*values)


class Queue(Protocol):
    """Work on one device, done in order."""

    def launch(self, launches: Sequence[Launch]) -> None:
        """Queues launches that do not depend on each other. All end before later work starts."""

    def mark(self) -> Any:
        """Queues a time stamp."""

    def seconds_between(self, marks: Sequence[Any]) -> list[float]:
        """Waits for the marks, gives the time from each to the next, and uses them up."""

    def write(self, buffer: Buffer, offset: int, data: bytes) -> None:
        """Copies to the device after all queued work, and waits."""

    def read(self, buffer: Buffer, offset: int, size_bytes: int) -> bytes:
        """Copies from the device after all queued work, and waits."""

    def finish(self) -> None:
        """Waits for all queued work."""


class Device(Protocol):
    info: DeviceInfo

    def free_bytes(self) -> int:
        """What could be allocated now, with nothing held back."""

    def allocate(self, size_bytes: int) -> Buffer:
        """Memory that is really there, not only promised, or else `OutOfMemoryError`."""

    def allocate_pinned(self, size_bytes: int) -> Buffer:
        """Host memory that the device reaches directly."""

    def aliases(self, size_bytes: int) -> AbstractContextManager[Sequence[Buffer]]:
        """Two addresses of the same physical memory, or none if the back end cannot map that."""

    def release(self, buffer: Buffer) -> None: ...

    def build(self, program: Program) -> dict[str, Kernel]: ...

    def queue(self) -> Queue: ...

    def close(self) -> None:
        """Gives back all but the buffers, which their owner releases first."""
