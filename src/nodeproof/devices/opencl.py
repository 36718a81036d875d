"""Any device with an OpenCL 1.2 driver."""

import ctypes
import mmap
import struct
import warnings
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache, partial
from itertools import pairwise
from typing import Any

import numpy as np
import pyopencl as cl

from nodeproof.devices.opencl_api import translated
from nodeproof.devices.opencl_survey import find, optional, survey
from nodeproof.devices.protocol import STRANGERS, Buffer, Device, Kernel, Launch, Reach
from nodeproof.kernels.dialects import c_source
from nodeproof.kernels.program import Program
from nodeproof.model.errors import OutOfMemoryError
from nodeproof.model.hardware import DeviceInfo

__all__ = ["open_device", "opener", "survey"]

# OpenCL cannot say what is free. A driver that is asked for more may swap buffers out to the
# host instead of refusing, so we leave it this share for its own use.
_DRIVER_SHARE = 0.03
_u64 = struct.Struct("=Q").pack


def _host_array(address: int, size_bytes: int) -> Any:
    return np.asarray((ctypes.c_uint8 * size_bytes).from_address(address))


class OpenClGate:
    def __init__(self, context: Any) -> None:
        self.event = cl.UserEvent(context)

    @translated()
    def open(self) -> None:
        self.event.set_status(cl.command_execution_status.COMPLETE)

    def held(self) -> bool:
        return True


class OpenClQueue:
    def __init__(self, context: Any, device: Any) -> None:
        self.handle = cl.CommandQueue(context, device, cl.command_queue_properties.PROFILING_ENABLE)
        # Dropping the event of a copy to or from the host would wait for it.
        self._copies: list[Any] = []

    @translated()
    def launch(self, launches: Sequence[Launch]) -> None:
        for kernel, items, arguments in launches:
            for position, value in enumerate(arguments):
                argument = value.handle if isinstance(value, Buffer) else _u64(value)
                kernel.handle.set_arg(position, argument)
            shape = (kernel.groups(items) * kernel.threads,), (kernel.threads,)
            cl.enqueue_nd_range_kernel(self.handle, kernel.handle, *shape)

    @translated()
    def copy(self, target: Buffer, source: Buffer, offset: int, size_bytes: int) -> None:
        enqueue = partial(cl.enqueue_copy, self.handle)
        if target.host_address:
            host = _host_array(target.host_address + offset, size_bytes)
            self._copies.append(enqueue(host, source.handle, src_offset=offset, is_blocking=False))
        elif source.host_address:
            host = _host_array(source.host_address + offset, size_bytes)
            self._copies.append(enqueue(target.handle, host, dst_offset=offset, is_blocking=False))
        else:
            where = {"src_offset": offset, "dst_offset": offset, "byte_count": size_bytes}
            enqueue(target.handle, source.handle, **where)

    @translated()
    def mark(self, *, wakes: bool = True) -> Any:
        mark = cl.enqueue_marker(self.handle)
        self.handle.flush()
        return mark

    @translated()
    def wait_for(self, mark: Any) -> None:
        cl.enqueue_barrier(self.handle, wait_for=[mark])

    @translated()
    def hold(self) -> OpenClGate:
        gate = OpenClGate(self.handle.context)
        self.wait_for(gate.event)
        return gate

    @translated()
    def seconds_between(self, marks: Sequence[Any]) -> list[float]:
        cl.wait_for_events(marks)
        return [(last.profile.end - first.profile.end) / 1e9 for first, last in pairwise(marks)]

    @translated()
    def write(self, buffer: Buffer, offset: int, data: bytes) -> None:
        cl.enqueue_copy(self.handle, buffer.handle, data, dst_offset=offset)
        self.handle.finish()

    @translated()
    def read(self, buffer: Buffer, offset: int, size_bytes: int) -> bytes:
        data = bytearray(size_bytes)
        cl.enqueue_copy(self.handle, data, buffer.handle, src_offset=offset)
        return bytes(data)

    @translated()
    def finish(self) -> None:
        self.handle.finish()
        self._copies.clear()


_kept: dict[str, Any] = {}


@translated()
def keep_open(info: DeviceInfo) -> None:
    if info.name not in _kept:
        _kept[info.name] = cl.Context([find(info)])


class OpenClDevice:
    @translated()
    def __init__(self, info: DeviceInfo, context: Any = None) -> None:
        self.info = info
        self._device = find(info)
        self._context = context or _kept.get(info.name) or cl.Context([self._device])
        # A GPU's driver may move any buffer to the card before a kernel.
        self.reaches_pinned = not info.is_gpu
        self._mappings: dict[int, Any] = {}
        self._own_queue = self.queue()
        self._taken_bytes = 0

    def free_bytes(self) -> int:
        if free_kib := optional(self._device, "global_free_memory_amd"):
            return int(free_kib[0]) * 1024
        return max(0, int(self.info.total_bytes * (1 - _DRIVER_SHARE)) - self._taken_bytes)

    @translated()
    def allocate(self, size_bytes: int) -> Buffer:
        handle = cl.Buffer(self._context, cl.mem_flags.READ_WRITE, size_bytes)
        try:
            # A buffer gets its memory at its first use.
            zeros = bytes(min(size_bytes & -size_bytes, 16))
            cl.enqueue_fill_buffer(self._own_queue.handle, handle, zeros, 0, size_bytes).wait()
        except cl.Error as error:
            handle.release()
            raise OutOfMemoryError(str(error)) from None
        self._taken_bytes += size_bytes
        return Buffer(size_bytes, handle)

    @translated()
    def allocate_pinned(self, size_bytes: int) -> Buffer:
        flags, access = cl.mem_flags, cl.map_flags.READ | cl.map_flags.WRITE
        if self.reaches_pinned:
            # A kernel may not use a mapped buffer, but a CPU device works on our pages in place.
            pages = np.frombuffer(mmap.mmap(-1, size_bytes, flags=mmap.MAP_PRIVATE), np.uint8)
            handle = cl.Buffer(self._context, flags.READ_WRITE | flags.USE_HOST_PTR, hostbuf=pages)
        else:
            handle = cl.Buffer(self._context, flags.READ_WRITE | flags.ALLOC_HOST_PTR, size_bytes)
            queue = self._own_queue.handle
            pages, _ = cl.enqueue_map_buffer(queue, handle, access, 0, (size_bytes,), np.uint8)
            self._mappings[pages.ctypes.data] = pages.base
        pages[::4096] = 0
        return Buffer(size_bytes, handle, host_address=pages.ctypes.data)

    @translated()
    def view(self, buffer: Buffer, offset: int, size_bytes: int) -> Buffer:
        host_address = buffer.host_address and buffer.host_address + offset
        part = buffer.handle.get_sub_region(offset, size_bytes)
        return Buffer(size_bytes, part, host_address=host_address)

    def join(self, peer: Device) -> Reach:
        if not isinstance(peer, OpenClDevice) or peer._context != self._context:
            return STRANGERS
        return Reach(("driver",), kernel=True)

    def aliases(self, size_bytes: int) -> AbstractContextManager[Sequence[Buffer]]:
        return nullcontext(())

    @translated()
    def release(self, buffer: Buffer) -> None:
        if buffer.host_address is None:
            self._taken_bytes -= buffer.size_bytes
        elif mapping := self._mappings.pop(buffer.host_address, None):
            mapping.release().wait()
        buffer.handle.release()

    def _compile(self, program: Program, threads: int) -> dict[str, Any]:
        with warnings.catch_warnings(action="ignore"):  # Of any text in the compiler's log.
            source = c_source(program, "opencl", threads)
            built = cl.Program(self._context, source).build(devices=[self._device])
        return {name: cl.Kernel(built, name) for name in program.kernels}

    @translated()
    def build(self, program: Program) -> dict[str, Kernel]:
        threads = min(program.threads, self._device.max_work_group_size)
        while True:
            kernels = self._compile(program, threads)
            most = min(
                kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, self._device)
                for kernel in kernels.values()
            )
            if threads <= max(1, most):
                items = threads * program.items_per_thread
                return {name: Kernel(kernel, items, threads) for name, kernel in kernels.items()}
            threads //= 2

    def compiler(self) -> str:
        return f"OpenCL {self.info.driver}"

    @translated()
    def queue(self) -> OpenClQueue:
        return OpenClQueue(self._context, self._device)

    def close(self) -> None:
        self._own_queue.finish()


def opener(together: Sequence[DeviceInfo]) -> Callable[[DeviceInfo], OpenClDevice]:
    """The devices of each platform get one context."""

    @cache
    def context_of(platform: Any) -> Any:
        return cl.Context([device for device in map(find, together) if device.platform == platform])

    @translated()
    def open_shared(info: DeviceInfo) -> OpenClDevice:
        return OpenClDevice(info, context_of(find(info).platform))

    return open_shared


open_device = OpenClDevice
