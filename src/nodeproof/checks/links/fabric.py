"""All the selected devices in one process: their memories, and who can reach whom."""

from collections.abc import Callable, Sequence
from itertools import combinations

from nodeproof import devices
from nodeproof.checks.links.ends import PAGE_BYTES, End, Owner, as_much_as_possible
from nodeproof.checks.links.model import LinksPlan
from nodeproof.checks.links.plan import (
    COPIES,
    MOST_DEVICE_BYTES,
    QUICK_COPIES,
    SIZE_BYTES,
    host_nodes,
)
from nodeproof.checks.links.scenarios import HOST, Route
from nodeproof.devices import host_survey
from nodeproof.devices.protocol import Reach
from nodeproof.model.hardware import DeviceInfo, is_host
from nodeproof.model.messages import Job
from nodeproof.model.quantities import MIB
from nodeproof.system import memory, numa, topology

# Enough that a copy on the host cannot stay in its cache.
_CACHE_MULTIPLE = 4


class Fabric:
    def __init__(
        self, job: Job, plan: LinksPlan, announce: Callable[[str, Sequence[str]], None]
    ) -> None:
        self._plan = plan
        barred = job.barred
        allowed = [info for info in job.devices if {info.name} not in barred]
        gpus = [info for info in allowed if not is_host(info.name)]
        nodes = [] if plan.host_links_only else host_nodes(job.devices)
        nodes = [info for info in nodes if {info.name} not in barred]
        self.infos = {info.name: info for info in (*gpus, *nodes)}
        self.gpus, self.nodes = [info.name for info in gpus], [info.name for info in nodes]
        self.reaches: dict[tuple[str, str], Reach] = {}
        self._open = devices.opener(gpus)
        self._owners: dict[str, Owner] = {}
        self._ends: dict[str, End] = {}
        self._pinned: dict[str, End] = {}
        sharers = len(gpus) + sum(info.shares_host_memory for info in self.infos.values())
        self._host_share_bytes = memory.available_bytes() // 2 // max(1, sharers)

        for info in self.infos.values():
            announce(f"opening {info.name}", [info.name])
            self._ends[info.name] = self._own_end(info)
        for info in (info for info in gpus if {info.name, HOST} not in barred):
            announce(f"pinning memory for {info.name}", [info.name, HOST])
            end = self._pinned[info.name] = self._pinned_end(info)
            self.reaches[info.name, HOST] = Reach(("push", "pull"), end.holder.reaches_pinned)
        for one, other in (*combinations(self.gpus, 2), *combinations(self.nodes, 2)):
            if {one, other} not in barred and not plan.host_links_only:
                announce(f"joining {one} and {other}", [one, other])
                reach = self._owners[one].device.join(self._owners[other].device)
                self.reaches[one, other] = self.reaches[other, one] = reach

    def _owner_of(self, info: DeviceInfo) -> Owner:
        if info.name not in self._owners:
            self._owners[info.name] = Owner(self._open(info))
        return self._owners[info.name]

    def _wanted_bytes(self, flows: int) -> int:
        """A slot for each copy of each flow, and one to warm up with."""
        plan = self._plan
        if plan.host_links_only:
            return (QUICK_COPIES + 1) * SIZE_BYTES
        size_bytes = max(plan.size_bytes or SIZE_BYTES, 32 * MIB * plan.sweep)
        return flows * (((plan.copies or COPIES) + 1) * size_bytes + PAGE_BYTES)

    def _own_end(self, info: DeviceInfo) -> End:
        owner, plan = self._owner_of(info), self._plan
        device = owner.device
        if plan.size_bytes or plan.host_links_only:
            wanted = self._wanted_bytes(max(2, len(self.gpus)))
        elif info.shares_host_memory:
            wanted = 2 * max(_CACHE_MULTIPLE * info.cache_bytes, 8 * SIZE_BYTES) + 2 * SIZE_BYTES
        else:
            wanted = MOST_DEVICE_BYTES
        most = min(device.free_bytes() // 2, MOST_DEVICE_BYTES)
        if info.shares_host_memory:
            most = min(most, self._host_share_bytes)
        if not is_host(info.name):
            most = min(most, info.max_buffer_bytes or most)
        buffer = as_much_as_possible(device.allocate, min(wanted, most))
        return End(owner, device, buffer, buffer.numa_node)

    def _pinned_end(self, gpu: DeviceInfo) -> End:
        device = self._owners[gpu.name].device
        wanted = min(self._wanted_bytes(2), self._host_share_bytes, MOST_DEVICE_BYTES)
        wanted = min(wanted, gpu.max_buffer_bytes or wanted, self._ends[gpu.name].memory.size_bytes)
        with numa.near(topology.numa_node(gpu)):
            buffer = as_much_as_possible(device.allocate_pinned, wanted)
        node = numa.node_of(buffer.host_address or 0)
        hosts = host_nodes(host_survey.survey()[:1])
        nearest = next((info for info in hosts if node in info.numa_nodes), hosts[0])
        return End(self._owner_of(nearest), device, buffer, node)

    def worker(self, route: Route) -> Owner:
        return self._owners[route.worker]

    def end(self, name: str, partner: str) -> End:
        return self._pinned[partner] if name == HOST and not is_host(partner) else self._ends[name]

    def ends_of(self, route: Route) -> tuple[End, End]:
        return self.end(route.source, route.target), self.end(route.target, route.source)
