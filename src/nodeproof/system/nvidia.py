"""What can be told of NVIDIA's driver without loading it."""

import re

from nodeproof.system import pci
from nodeproof.system.files import at, read_fields, read_text

_FIRST_CUDA_13_DRIVER = 580
_FIRST_DRIVER_WITH_MANY_INSTANCES = 570
# NVRTC 13 starts at Turing, whose PCI ids start here.
_FIRST_TURING_ID = 0x1E00


def driver_banner() -> str:
    return read_text(at("/proc/driver/nvidia/version")).partition("\n")[0]


def driver_version() -> str:
    match = re.search(r"\b\d{3,}(\.\d+)+\b", driver_banner())
    return match[0] if match else ""


def _driver_major() -> int:
    return int(driver_version().partition(".")[0] or 0)


def is_left_out_by_mig(gpu: pci.BusGpu) -> bool:
    """Whether CUDA skips this card once it lists a MIG instance on another.

    It always skips a card with no instances. An older driver lists one instance in all.
    """
    if gpu.driver != "nvidia":
        return False
    if _driver_major() < _FIRST_DRIVER_WITH_MANY_INSTANCES:
        return True
    information = read_fields(at(f"/proc/driver/nvidia/gpus/{gpu.address}/information"))
    minor = information.get("Device Minor")
    return not any(at(f"/proc/driver/nvidia/capabilities/gpu{minor}/mig").glob("gi*"))


def has_device_nodes() -> bool:
    """WSL and some sandboxes grant a GPU and show no PCI bus."""
    return any(at("/dev").glob("nvidia[0-9]*")) or at("/usr/lib/wsl/lib/libcuda.so.1").exists()


def extra() -> str:
    """The extra that fits this driver and these cards. CUDA 12 also runs on newer drivers."""
    major = _driver_major()
    old_card = any(
        gpu.vendor == "NVIDIA" and not gpu.excuse and gpu.device_id < _FIRST_TURING_ID
        for gpu in pci.gpus()
    )
    return "cuda13" if major >= _FIRST_CUDA_13_DRIVER and not old_card else "cuda12"


def is_present() -> bool:
    return has_device_nodes() or any(gpu.vendor == "NVIDIA" for gpu in pci.gpus())


if __name__ == "__main__":
    # The Makefile asks which extra to install.
    print(extra() if is_present() else "")
