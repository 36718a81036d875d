"""The host as a device. This needs no library, so the parent may ask."""

import platform
from collections.abc import Sequence

from nodeproof.model.hardware import DeviceInfo
from nodeproof.model.quantities import MIB
from nodeproof.system import cpus, memory

# Each buffer is touched as it is made, and what is free is read again before the next.
_MAX_BUFFER_BYTES = 256 * MIB


def _describe(name: str, domains: Sequence[cpus.Domain], total_bytes: int) -> DeviceInfo:
    return DeviceInfo(
        name=name,
        model=cpus.model(),
        total_bytes=total_bytes,
        is_gpu=False,
        shares_host_memory=True,
        cache_bytes=cpus.cache_bytes([cpu for domain in domains for cpu in domain.cpus]),
        max_buffer_bytes=_MAX_BUFFER_BYTES,
        cores=sum(domain.threads for domain in domains),
        numa_nodes=tuple(domain.node for domain in domains if domain.node is not None),
        architecture=platform.machine(),
    )


def survey() -> list[DeviceInfo]:
    """The whole host, then each NUMA node."""
    domains = cpus.domains()
    nodes = [
        _describe(f"host:{domain.node}", [domain], memory.node_total_bytes(domain.node))
        for domain in domains
        if domain.node is not None
    ]
    return [_describe("host", domains, memory.total_bytes()), *nodes]
