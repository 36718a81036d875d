"""Back ends that show other devices than they have, or drop work."""

import fcntl
import os
from pathlib import Path

from msgspec.structs import replace

from support.planting import assign, fault, wrap


@fault
def drop_batched_launches():
    """The host runs a kernel that is launched alone, and none of a batch."""

    @wrap("nodeproof.devices.host.HostQueue.launch")
    def idle(launch, queue, launches):
        return launch(queue, launches if len(launches) == 1 else [])


@fault
def opencl_as_gpus():
    assign("nodeproof.devices.opencl_survey._is_gpu", lambda _: True)


@fault
def one_card_as_two():
    """cuda:0 and cuda:1 are two contexts on the first card."""

    @wrap("nodeproof.devices.cuda.survey")
    def twice(survey):
        return [replace(survey()[0], name=f"cuda:{index}") for index in (0, 1)]

    assign("nodeproof.runner.process.environment_for", lambda _: {})


@fault
def force_peer_access():
    """The driver joins no two contexts of one card, but both can reach mapped memory."""
    kept = []

    @wrap("nodeproof.devices.cuda.call")
    def granted(call, name, *arguments):
        return name in ("DeviceCanAccessPeer", "CtxEnablePeerAccess") or call(name, *arguments)

    @wrap("nodeproof.devices.cuda.CudaDevice.allocate")
    def mapped(_, device, size_bytes):
        kept.append(device.aliases(size_bytes))
        return kept[-1].__enter__()[0].at(0, size_bytes)

    @wrap("nodeproof.devices.streams.StreamDevice.release")
    def only_pinned(release, device, buffer):
        # MemFree refuses mapped memory.
        if buffer.host_address is not None:
            release(device, buffer)


@fault
def log_calls(target, log):
    """Each call adds a line with the process's number."""

    @wrap(target)
    def logged(function, *arguments):
        with Path(log).open("a") as file:
            file.write(f"{os.getpid()}\n")
        return function(*arguments)


@fault
def exclusive_mode(folder):
    """Like a card in exclusive-process mode, an OpenCL device refuses a second process."""
    held = {}

    @wrap("nodeproof.devices.opencl.survey")
    def exclusive(survey):
        return [replace(info, exclusive=True) for info in survey()]

    @wrap("nodeproof.devices.opencl.OpenClDevice.__init__")
    def opened(start, device, info, *rest):
        if info.name not in held:
            held[info.name] = os.open(Path(folder, info.name), os.O_CREAT)
            fcntl.flock(held[info.name], fcntl.LOCK_EX | fcntl.LOCK_NB)
        start(device, info, *rest)
