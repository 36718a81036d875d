"""Any device with an OpenCL 1.2 driver."""

import struct
import warnings
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import pairwise
from typing import Any

from nodeproof.devices.opencl_api import cl, translated
from nodeproof.devices.opencl_survey import find, optional, survey, uses_host_memory
from nodeproof.devices.protocol import Buffer, Kernel, Launch
from nodeproof.kernels.dialects import c_source
from nodeproof.kernels.program import Program
from nodeproof.model.errors import DeviceError, OutOfMemoryError
from nodeproof.model.hardware import DeviceInfo

__all__ = ["open_device", "survey"]

# OpenCL cannot say what is free. A driver that is asked for more may swap buffers out to the
# host instead of refusing, so we leave it this share for its own use.
_DRIVER_SHARE = 0.03
_u64 = struct.Struct("=Q").pack


class OpenClQueue:
    def __init__(self, context: Any, device: Any) -> None:
        self.handle = cl.CommandQueue(context, device, cl.command_queue_properties.PROFILING_ENABLE)

    @translated()
    def launch(self, launches: Sequence[Launch]) -> None:
        for kernel, items, arguments in launches:
            for position, value in enumerate(arguments):
                argument = value.handle if isinstance(value, Buffer) else _u64(value)
                kernel.handle.set_arg(position, argument)
            shape = (kernel.groups(items) * kernel.threads,), (kernel.threads,)
            cl.enqueue_nd_range_kernel(self.handle, kernel.handle, *shape)

    @translated()
    def mark(self) -> Any:
        return cl.enqueue_marker(self.handle)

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


class OpenClDevice:
    @translated()
    def __init__(self, info: DeviceInfo) -> None:
        self.info = info
        self._device = find(info)
        self._context = cl.Context([self._device])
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

    def allocate_pinned(self, size_bytes: int) -> Buffer:
        if not uses_host_memory(self._device):
            cure = "Use the card's own back end, cuda or hip."
            raise DeviceError("OpenCL moves host memory to the GPU before a kernel", cure=cure)
        return self.allocate(size_bytes)

    def aliases(self, size_bytes: int) -> AbstractContextManager[Sequence[Buffer]]:
        return nullcontext(())

    @translated()
    def release(self, buffer: Buffer) -> None:
        buffer.handle.release()
        self._taken_bytes -= buffer.size_bytes

    def _compile(self, program: Program, threads: int) -> dict[str, Any]:
        with warnings.catch_warnings(action="ignore"):  # Of any text in the compiler's log.
            built = cl.Program(self._context, c_source(program, "opencl", threads)).build()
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

    @translated()
    def queue(self) -> OpenClQueue:
        return OpenClQueue(self._context, self._device)

    def close(self) -> None:
        self._own_queue.finish()


open_device = OpenClDevice
