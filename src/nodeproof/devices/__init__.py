"""The `Device` protocol and its back ends.

Importing a back end may load a vendor's library, so the parent process imports only this table.
"""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec

from nodeproof.devices.protocol import Device
from nodeproof.kernels.program import Program
from nodeproof.model.hardware import DeviceInfo
from nodeproof.system import amd, nvidia


@dataclass(frozen=True)
class Backend:
    """Its module has `survey` and `open_device`, and may have `keep_open` and `compile_for`."""

    name: str
    # The vendor whose cards on the bus it should see, if it is one vendor's own.
    vendor: str
    # The variables that hide cards from it.
    visibility: tuple[str, ...]
    is_installed: Callable[[], bool]
    install_cure: Callable[[], str]
    # Whether we were granted a GPU, even if no bus shows it.
    has_device_nodes: Callable[[], bool]


def has_module(name: str) -> bool:
    try:
        return find_spec(name) is not None
    except ModuleNotFoundError:
        return False


BACKENDS = {
    backend.name: backend
    for backend in (
        Backend(
            "cuda",
            vendor="NVIDIA",
            visibility=("CUDA_VISIBLE_DEVICES",),
            is_installed=lambda: has_module("cuda.bindings"),
            install_cure=lambda: f"Run: pip install 'nodeproof[{nvidia.extra()}]'",
            has_device_nodes=nvidia.has_device_nodes,
        ),
        Backend(
            "hip",
            vendor="AMD",
            visibility=(
                "ROCR_VISIBLE_DEVICES",
                "HIP_VISIBLE_DEVICES",
                "CUDA_VISIBLE_DEVICES",
                "GPU_DEVICE_ORDINAL",
            ),
            is_installed=lambda: bool(amd.runtimes()),
            install_cure=lambda: amd.INSTALL_CURE,
            has_device_nodes=amd.has_device_nodes,
        ),
        Backend(
            "opencl",
            vendor="",
            visibility=(),
            is_installed=lambda: has_module("pyopencl"),
            install_cure=lambda: "Run: pip install 'nodeproof[opencl]'",
            has_device_nodes=lambda: False,
        ),
    )
}


def survey(backend: str) -> list[DeviceInfo]:
    found: list[DeviceInfo] = import_module(f"nodeproof.devices.{backend}").survey()
    return found


def open_device(info: DeviceInfo) -> Device:
    device: Device = import_module(f"nodeproof.devices.{info.backend}").open_device(info)
    return device


def keep_open(info: DeviceInfo) -> None:
    """Until this process ends, the card keeps its context, and opening it again costs nothing."""
    if keep := getattr(import_module(f"nodeproof.devices.{info.backend}"), "keep_open", None):
        keep(info)


def compile_ahead(program: Program, info: DeviceInfo) -> None:
    """Fills the cache without opening the card, if the back end can."""
    if compile_for := getattr(
        import_module(f"nodeproof.devices.{info.backend}"), "compile_for", None
    ):
        compile_for(program, info)


def opener(together: Sequence[DeviceInfo]) -> Callable[[DeviceInfo], Device]:
    """Opens devices so that they can be joined. OpenCL's must share a context for that.

    Its GPUs do not: in one context a driver may move both ends of a copy to one card, and we would
    time and prove a link that the copy never crossed.
    """
    shared = [info for info in together if info.backend == "opencl" and not info.is_gpu]
    if not shared:
        return open_device
    open_shared = import_module("nodeproof.devices.opencl").opener(shared)
    return lambda info: open_shared(info) if info in shared else open_device(info)


def environment_for(devices: Sequence[DeviceInfo]) -> dict[str, str]:
    """Shows a worker only its own CUDA cards: the driver spends time on each that it can see."""
    indices = [int(device.name.partition(":")[2]) for device in devices if device.backend == "cuda"]
    if not indices or any(device.backend not in ("cuda", "host") for device in devices):
        return {}
    # An index names a card, and not one of its slices.
    if any((device.uuid or "").startswith("MIG-") for device in devices):
        return {}
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    entries = (visible.split(",")[index] if visible else str(index) for index in indices)
    # Streams that share a hardware queue wait for each other.
    queues = {"CUDA_DEVICE_MAX_CONNECTIONS": "32"} if len(indices) > 1 else {}
    return {"CUDA_VISIBLE_DEVICES": ",".join(entries), **queues}
