"""What can be told of AMD's driver and of ROCm without loading them."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from nodeproof.system.files import at, read_fields, read_text
from nodeproof.system.libraries import loader_folders

# A library's soname ends in ROCm's major version.
ROCM_MAJORS = (6, 7)
INSTALL_CURE = "Install ROCm 6 or 7 with its HIP runtime, or set ROCM_PATH to where it is."
_MI300A_ID = 0x74A0
_XGMI_LINK = "11"


@dataclass(frozen=True)
class Node:
    """A GPU, or one partition of it, as the kernel's compute driver (KFD) lists it."""

    # The PCI address less its function, where the driver puts a partition's number.
    slot: str
    # Such as gfx90a.
    target: str
    is_mi300a: bool
    folder: Path


def nodes() -> list[Node]:
    found = []
    for path in sorted(at("/sys/class/kfd/kfd/topology/nodes").glob("*/properties")):
        texts = read_fields(path, " ")
        fields = {name: int(text) for name, text in texts.items() if text.isdigit()}
        # A CPU's node has no version, and a withheld GPU's cannot be read.
        if version := fields.get("gfx_target_version"):
            bus, device = divmod(fields.get("location_id", 0) >> 3, 32)
            slot = f"{fields.get('domain', 0):04x}:{bus:02x}:{device:02x}"
            target = f"gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}"
            is_mi300a = fields.get("device_id") == _MI300A_ID
            found.append(Node(slot, target, is_mi300a, path.parent))
    return found


def node_at(pci_address: str) -> Node | None:
    return next((node for node in nodes() if pci_address.startswith(node.slot)), None)


def xgmi_gb_s(source_address: str, target_address: str) -> float | None:
    """The peak of the xGMI link between two GPUs: 0 if it is not given, None with no link."""
    source, target = node_at(source_address), node_at(target_address)
    for path in source.folder.glob("io_links/*/properties") if source else ():
        link = read_fields(path, " ")
        if target and (link.get("type"), link.get("node_to")) == (_XGMI_LINK, target.folder.name):
            return int(link.get("max_bandwidth", 0)) / 1000
    return None


def has_device_nodes() -> bool:
    """/dev/kfd alone proves no GPU: it comes with the kernel's module."""
    return at("/dev/kfd").exists() and bool(nodes())


def driver_version() -> str:
    """The driver that ships with the kernel has no version but the kernel's."""
    return read_text(at("/sys/module/amdgpu/version")) or os.uname().release


def _library_folders() -> list[Path]:
    chosen = [Path(root) for root in [os.environ.get("ROCM_PATH")] if root]
    folders = [root / name for root in (*chosen, at("/opt/rocm")) for name in ("lib", "lib64")]
    return folders + loader_folders("libamdhip64.so")


def runtimes() -> dict[Path, int]:
    """Each libamdhip64 with its major version, the one to prefer first."""
    found = {}
    for folder in _library_folders():
        with suppress(OSError):
            for path in sorted(folder.glob("libamdhip64.so.*"), reverse=True):
                if (major := path.name.removeprefix("libamdhip64.so.")).isdigit():
                    found[path] = int(major)
    return found
