"""The CPUs that we may use, and how they are grouped."""

import os
import platform
from dataclasses import dataclass, replace
from itertools import chain, zip_longest

from nodeproof.model.hardware import Host
from nodeproof.system import cgroup, memory
from nodeproof.system.files import at, number_list, read_fields, read_int, read_text


@dataclass(frozen=True)
class Domain:
    """A NUMA node's CPUs that we may use, and how many threads to run on them."""

    node: int | None
    cpus: tuple[int, ...]
    threads: int


def _cpus_by_node() -> dict[int | None, list[int]]:
    """Only nodes with both memory and CPUs for us: a GH200's GPU memory is a node with no CPU."""
    allowed = os.sched_getaffinity(0)
    nodes = number_list(read_text(at("/sys/devices/system/node/has_memory")))
    if mems := read_fields(at("/proc/self/status")).get("Mems_allowed_list"):
        nodes &= number_list(mems)
    found: dict[int | None, list[int]] = {}
    for node in sorted(nodes):
        cpus = number_list(read_text(at(f"/sys/devices/system/node/node{node}/cpulist")))
        if cpus & allowed:
            found[node] = sorted(cpus & allowed)
    return found or {None: sorted(allowed)}


def domains() -> list[Domain]:
    by_node = _cpus_by_node()
    # A CPU quota is dealt out over the nodes in turn, and leaves each at least one thread.
    in_turn = [cpu for cpu in chain(*zip_longest(*by_node.values())) if cpu is not None]
    running = set(in_turn[: cgroup.cpu_limit()])
    return [
        Domain(node, tuple(cpus), max(1, len(running.intersection(cpus))))
        for node, cpus in by_node.items()
    ]


def first_threads(domains: list[Domain], threads: int) -> list[Domain]:
    """At most this many, filling one node before the next."""
    chosen = []
    for domain in domains:
        if (count := min(domain.threads, threads)) > 0:
            chosen.append(replace(domain, threads=count))
        threads -= domain.threads
    return chosen


def cache_bytes(cpus: list[int]) -> int:
    """All the last-level caches that these CPUs reach, together."""
    caches = {}
    for cpu in cpus:
        levels = at(f"/sys/devices/system/cpu/cpu{cpu}/cache").glob("index*")
        if last := max(levels, key=lambda level: read_int(level / "level") or 0, default=None):
            size = read_text(last / "size").removesuffix("K")
            caches[read_text(last / "shared_cpu_list")] = int(size or 0) * 1024
    return sum(caches.values())


def model() -> str:
    return read_fields(at("/proc/cpuinfo")).get("model name") or f"{platform.machine()} CPU"


def describe_host() -> Host:
    return Host(
        name=platform.node(),
        cpu=model(),
        cores=os.cpu_count() or 0,
        memory_bytes=memory.total_bytes(),
        swap_bytes=memory.swap_bytes(),
        kernel=platform.release(),
    )


def whole_cores() -> int:
    """Of those that we may use. Two hardware threads of one core count once."""
    file = "/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
    cores = len({read_text(at(file.format(cpu))) or cpu for cpu in os.sched_getaffinity(0)})
    return min(cores, cgroup.cpu_limit() or cores)
