"""How much host memory there is, and how much of it is free to us. Swap never counts."""

from pathlib import Path

from nodeproof.system import cgroup
from nodeproof.system.files import at, read_fields


def _meminfo(path: Path) -> dict[str, int]:
    # A NUMA node's file puts "Node 0" before each name.
    fields = read_fields(path).items()
    return {name.split()[-1]: int(value.split()[0]) * 1024 for name, value in fields if value}


def _node_meminfo(node: int) -> dict[str, int]:
    return _meminfo(at(f"/sys/devices/system/node/node{node}/meminfo"))


def total_bytes() -> int:
    return _meminfo(at("/proc/meminfo"))["MemTotal"]


def swap_bytes() -> int:
    return _meminfo(at("/proc/meminfo")).get("SwapTotal", 0)


def available_bytes() -> int:
    available = _meminfo(at("/proc/meminfo"))["MemAvailable"]
    headroom = cgroup.memory_headroom_bytes()
    return available if headroom is None else min(available, headroom)


def node_total_bytes(node: int) -> int:
    return _node_meminfo(node).get("MemTotal", 0)


def node_available_bytes(node: int) -> int:
    """The kernel has no MemAvailable for a node, so this adds up the same parts."""
    fields = _node_meminfo(node)
    parts = ("MemFree", "Active(file)", "Inactive(file)", "SReclaimable")
    return sum(fields.get(part, 0) for part in parts)
