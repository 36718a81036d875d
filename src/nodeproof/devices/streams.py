"""A GPU behind a driver of CUDA's shape: modules, streams, events and device pointers."""

import ctypes
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from ctypes import c_void_p
from functools import partial
from itertools import pairwise
from typing import Any, Protocol

from nodeproof.devices.protocol import STRANGERS, Buffer, Device, Kernel, Launch, Reach
from nodeproof.kernels.program import Program, template
from nodeproof.model.errors import TooManyPeersError
from nodeproof.model.hardware import DeviceInfo, Mode

_STREAM_NON_BLOCKING = 1
_EVENT_BLOCKING_SYNC = 1
_HOST_PORTABLE, _HOST_MAPPED = 1, 2
_ATTACH_GLOBAL = 1
_STAGED = Reach(("staged",), kernel=False)

GATE = Program(("gate",), c=partial(template, "nodeproof.devices", "gate.c"), llvm=str, threads=1)


class Driver(Protocol):
    """One vendor's library, bound to one GPU."""

    # As DeviceCanAccessPeer and CtxEnablePeerAccess take them.
    gpu: Any
    handle: Any
    peer_copy_modes: tuple[Mode, ...]

    def call(self, function: str, *arguments: object) -> Any:
        """Calls a function by its CUDA name less `cu`, and returns what it puts out."""

    def address(self, function: str) -> int:
        """Of a function that both vendors spell alike, for compiled code to call."""

    def compile(self, program: Program) -> bytes: ...

    def compiler(self) -> str: ...

    def close(self) -> None: ...


class StreamGate:
    """A kernel that spins on a flag in pinned memory."""

    def __init__(self, device: "StreamDevice") -> None:
        self._kernel = device.build(GATE)["gate"]
        self.buffer = device.allocate_pinned(8)
        self._flags = (ctypes.c_uint32 * 2).from_address(self.buffer.host_address or 0)

    def shut(self) -> Launch:
        self._flags[:] = [0, 0]
        return Launch(self._kernel, 1, [self.buffer])

    def open(self) -> None:
        self._flags[0] = 1

    def held(self) -> bool:
        return not self._flags[1]


class Stream:
    def __init__(self, device: "StreamDevice") -> None:
        self._device, self._call = device, device.driver.call
        self._gate: StreamGate | None = None
        self.handle = self._call("StreamCreate", _STREAM_NON_BLOCKING)

    def launch(self, launches: Sequence[Launch]) -> None:
        for launch in launches:
            kernel, values = launch.kernel, launch.packed()
            start = ctypes.addressof(values)
            pointers = (c_void_p * len(values))(*range(start, start + 8 * len(values), 8))
            shape = (kernel.groups(launch.items), 1, 1, kernel.threads, 1, 1)
            parameters = ctypes.addressof(pointers)
            self._call(
                "LaunchKernel",
                kernel.handle,
                *shape,
                kernel.scratch_bytes,
                self.handle,
                parameters,
                0,
            )

    def copy(self, target: Buffer, source: Buffer, offset: int, size_bytes: int) -> None:
        ends = (target.handle + offset, source.handle + offset)
        self._call("MemcpyAsync", *ends, size_bytes, self.handle)

    def mark(self, *, wakes: bool = True) -> Any:
        # A sleeping wait leaves the core to the host's own test.
        event = self._call("EventCreate", _EVENT_BLOCKING_SYNC if wakes else 0)
        self._call("EventRecord", event, self.handle)
        return event

    def wait_for(self, mark: Any) -> None:
        self._call("StreamWaitEvent", self.handle, mark, 0)

    def hold(self) -> StreamGate:
        self._gate = self._gate or StreamGate(self._device)
        self.launch([self._gate.shut()])
        return self._gate

    def seconds_between(self, marks: Sequence[Any]) -> list[float]:
        self._call("EventSynchronize", marks[-1])
        milliseconds = [self._call("EventElapsedTime", *pair) for pair in pairwise(marks)]
        for event in marks:
            self._call("EventDestroy", event)
        return [elapsed / 1000 for elapsed in milliseconds]

    def write(self, buffer: Buffer, offset: int, data: bytes) -> None:
        if buffer.host_address is not None:
            self.finish()
            ctypes.memmove(buffer.host_address + offset, data, len(data))
            return
        source = ctypes.create_string_buffer(data, len(data))
        target = buffer.handle + offset
        self._call("MemcpyHtoDAsync", target, ctypes.addressof(source), len(data), self.handle)
        self.finish()

    def read(self, buffer: Buffer, offset: int, size_bytes: int) -> bytes:
        if buffer.host_address is not None:
            self.finish()
            return ctypes.string_at(buffer.host_address + offset, size_bytes)
        target = ctypes.create_string_buffer(size_bytes)
        source = buffer.handle + offset
        self._call("MemcpyDtoHAsync", ctypes.addressof(target), source, size_bytes, self.handle)
        self.finish()
        return target.raw

    def finish(self) -> None:
        self._call("StreamSynchronize", self.handle)

    def close(self) -> None:
        self._call("StreamDestroy", self.handle)
        if self._gate:
            self._device.release(self._gate.buffer)


class StreamDevice:
    reaches_pinned = True

    def __init__(self, info: DeviceInfo, driver: Driver) -> None:
        self.info = info
        self.driver = driver
        self._modules: list[Any] = []
        self._streams: list[Stream] = []
        self._buffers: dict[int, Buffer] = {}

    def _own(self, buffer: Buffer) -> Buffer:
        self._buffers[buffer.handle] = buffer
        return buffer

    def free_bytes(self) -> int:
        free, _ = self.driver.call("MemGetInfo")
        return int(free)

    def allocate(self, size_bytes: int) -> Buffer:
        return self._own(Buffer(size_bytes, int(self.driver.call("MemAlloc", size_bytes))))

    def allocate_managed(self, size_bytes: int) -> Buffer:
        address = int(self.driver.call("MemAllocManaged", size_bytes, _ATTACH_GLOBAL))
        return self._own(Buffer(size_bytes, address))

    def allocate_pinned(self, size_bytes: int) -> Buffer:
        address = int(self.driver.call("MemHostAlloc", size_bytes, _HOST_PORTABLE | _HOST_MAPPED))
        handle = int(self.driver.call("MemHostGetDevicePointer", address, 0))
        return self._own(Buffer(size_bytes, handle, host_address=address))

    def aliases(self, size_bytes: int) -> AbstractContextManager[Sequence[Buffer]]:
        return nullcontext(())

    def view(self, buffer: Buffer, offset: int, size_bytes: int) -> Buffer:
        return buffer.at(offset, size_bytes)

    def join(self, peer: Device) -> Reach:
        if not isinstance(peer, StreamDevice) or peer.info.backend != self.info.backend:
            return STRANGERS
        ours, theirs = self.driver, peer.driver
        ways = ((ours, theirs), (theirs, ours))
        if not all(one.call("DeviceCanAccessPeer", one.gpu, other.gpu) for one, other in ways):
            return _STAGED
        with ExitStack() as undo:
            for one, other in ways:
                try:
                    one.call("CtxEnablePeerAccess", other.handle, 0)
                except TooManyPeersError:
                    return _STAGED
                undo.callback(one.call, "CtxDisablePeerAccess", other.handle)
            undo.pop_all()
        return Reach(ours.peer_copy_modes, kernel=True)

    def release(self, buffer: Buffer) -> None:
        self._buffers.pop(buffer.handle, None)
        if buffer.host_address is None:
            self.driver.call("MemFree", buffer.handle)
        else:
            self.driver.call("MemFreeHost", buffer.host_address)

    def build(self, program: Program) -> dict[str, Kernel]:
        module = self.driver.call("ModuleLoadData", self.driver.compile(program))
        self._modules.append(module)
        items = program.threads * program.items_per_thread
        kernels = {}
        for name in program.kernels:
            function = self.driver.call("ModuleGetFunction", module, name.encode())
            scratch_bytes = self._grant_scratch(function, program)
            kernels[name] = Kernel(function, items, program.threads, scratch_bytes)
        return kernels

    def _grant_scratch(self, function: Any, program: Program) -> int:
        """What a launch must ask for. Nothing, if the kernel declares its own."""
        return 0

    def compiler(self) -> str:
        return self.driver.compiler()

    def queue(self) -> Stream:
        self._streams.append(Stream(self))
        return self._streams[-1]

    def close(self) -> None:
        for stream in self._streams:
            stream.close()
        for buffer in list(self._buffers.values()):
            self.release(buffer)
        for module in self._modules:
            self.driver.call("ModuleUnload", module)
        self.driver.close()
