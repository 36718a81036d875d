"""The devices of every OpenCL platform, GPUs first."""

import struct
import uuid
from typing import Any

import pyopencl as cl

from nodeproof.devices.opencl_api import raw_info, translated
from nodeproof.model.errors import DeviceError
from nodeproof.model.hardware import DeviceInfo

_NVIDIA = 0x10DE
_NO_PLATFORM = -1001
_UUID_KHR, _PCI_BUS_INFO_KHR = 0x106A, 0x410F


def _is_gpu(device: Any) -> bool:
    # A simulator claims every type.
    return not device.type & cl.device_type.CPU


def every_device() -> list[Any]:
    try:
        platforms = cl.get_platforms()
    except cl.Error as error:
        if error.code != _NO_PLATFORM:
            raise
        cure = "Install the GPU vendor's OpenCL driver; clinfo must list the device."
        raise DeviceError("no OpenCL driver is installed", cure=cure) from None
    devices = [device for platform in platforms for device in platform.get_devices()]
    return sorted(devices, key=lambda device: not _is_gpu(device))


def optional(device: Any, name: str) -> Any:
    """What only an extension, or only some versions, will say."""
    try:
        return getattr(device, name)
    except (cl.Error, AttributeError):
        return None


def _pci_address(device: Any) -> str | None:
    extensions = device.extensions.split()
    if "cl_khr_pci_bus_info" in extensions and (raw := raw_info(device, _PCI_BUS_INFO_KHR, 16)):
        return "{:04x}:{:02x}:{:02x}.{}".format(*struct.unpack("=4I", raw))
    if "cl_nv_device_attribute_query" in extensions:
        domain, bus, slot = (optional(device, f"pci_{n}_id_nv") for n in ("domain", "bus", "slot"))
        if bus is not None and slot is not None:
            return f"{domain or 0:04x}:{bus:02x}:{slot >> 3:02x}.{slot & 7}"
    if "cl_amd_device_attribute_query" in extensions and (at := optional(device, "topology_amd")):
        return f"0000:{at.bus & 0xFF:02x}:{at.device:02x}.{at.function}"
    return None


def _uuid(device: Any) -> str | None:
    raw = "cl_khr_device_uuid" in device.extensions.split() and raw_info(device, _UUID_KHR, 16)
    if not raw or not _is_gpu(device):
        return None
    # Spelt as NVML spells it, so that its ECC counters are matched to this device.
    return ("GPU-" if device.vendor_id == _NVIDIA else "") + str(uuid.UUID(bytes=raw))


def _describe(index: int, device: Any) -> DeviceInfo:
    is_gpu = _is_gpu(device)
    return DeviceInfo(
        name=f"opencl:{index}",
        model=(optional(device, "board_name_amd") or device.name).strip(),
        total_bytes=device.global_mem_size,
        is_gpu=is_gpu,
        shares_host_memory=not is_gpu or bool(optional(device, "host_unified_memory")),
        cache_bytes=device.global_mem_cache_size,
        max_buffer_bytes=device.max_mem_alloc_size,
        watchdog=bool(optional(device, "kernel_exec_timeout_nv")),
        cores=device.max_compute_units,
        scratch_bytes=device.local_mem_size,
        # OpenCL does not tell.
        exclusive=_is_gpu(device),
        has_double="cl_khr_fp64" in device.extensions.split(),
        architecture=device.platform.name.strip(),
        driver=device.driver_version.strip(),
        uuid=_uuid(device),
        pci_address=_pci_address(device),
    )


@translated()
def survey() -> list[DeviceInfo]:
    return [_describe(index, device) for index, device in enumerate(every_device())]


def find(info: DeviceInfo) -> Any:
    for index, device in enumerate(every_device()):
        now = _describe(index, device)
        if (now.name, now.model, now.pci_address) == (info.name, info.model, info.pci_address):
            return device
    raise DeviceError(f"OpenCL no longer lists {info.model} as {info.name}")
