"""What can be told of NVIDIA's driver without loading it."""

import re

from nodeproof.system import pci
from nodeproof.system.files import at, read_text

_FIRST_CUDA_13_DRIVER = 580
# NVRTC 13 starts at Turing, whose PCI ids start here.
_FIRST_TURING_ID = 0x1E00


def driver_banner() -> str:
    return read_text(at("/proc/driver/nvidia/version")).partition("\n")[0]


def driver_version() -> str:
    match = re.search(r"\b\d{3,}(\.\d+)+\b", driver_banner())
    return match[0] if match else ""


def has_device_nodes() -> bool:
    """WSL and some sandboxes grant a GPU and show no PCI bus."""
    return any(at("/dev").glob("nvidia[0-9]*")) or at("/usr/lib/wsl/lib/libcuda.so.1").exists()


def extra() -> str:
    """The extra that fits this driver and these cards. CUDA 12 also runs on newer drivers."""
    major = int(driver_version().partition(".")[0] or 0)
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
