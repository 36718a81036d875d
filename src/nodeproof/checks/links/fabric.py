"""All the selected devices in one process: their memories, and who can reach whom."""

from collections.abc import Callable, Sequence
from functools import partial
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
from nodeproof.checks.links.steps import Announce, Step, at_once, in_turn
from nodeproof.checks.links.tiers import Pair, cards_of, covering_pairs
from nodeproof.devices import host_survey
from nodeproof.devices.protocol import Buffer, Device, Reach
from nodeproof.model.hardware import DeviceInfo, is_host
from nodeproof.model.messages import Job
from nodeproof.model.quantities import MIB
from nodeproof.system import memory, numa, topology

# Enough that a copy on the host cannot stay in its cache.
_CACHE_MULTIPLE = 4
_OPENING = "opening the devices together"
_PINNING = "pinning memory for the devices together"
_CLOSING = "closing the devices together"


class Fabric:
    def __init__(self, job: Job[LinksPlan], announce: Announce, beat: Callable[[], None]) -> None:
        self._job, self._plan = job, job.plan
        self._announce, self._beat = announce, beat
        survey = host_survey.survey()
        self._hosts = host_nodes([HOST], survey)
        gpus = [info for info in job.devices if not is_host(info.name)]
        selected = [info.name for info in job.devices]
        nodes = [] if job.plan.host_links_only else host_nodes(selected, survey)
        self.infos = {info.name: info for info in (*gpus, *nodes) if self._allows(info.name)}
        self.gpus = [name for name in self.infos if not is_host(name)]
        self.nodes = [name for name in self.infos if is_host(name)]
        # With the barred devices, so that a fresh worker has the same plan.
        self.cards = cards_of(gpus)
        self.card_of = {name: card for card in self.cards for name in card}
        self.reaches: dict[Pair, Reach] = {}
        self._open = devices.opener([self.infos[name] for name in self.gpus])
        self._devices: dict[str, Device] = {}
        self._memories: dict[str, Buffer] = {}
        self._pinned_memories: dict[str, Buffer] = {}
        self._owners: dict[str, Owner] = {}
        self._ends: dict[str, End] = {}
        self._pinned: dict[str, End] = {}
        sharers = len(self.gpus) + sum(info.shares_host_memory for info in self.infos.values())
        self._host_share_bytes = memory.available_bytes() // 2 // max(1, sharers)

    def _allows(self, *ends: str) -> bool:
        return frozenset(ends) not in self._job.barred

    def traced_steps(self) -> list[str]:
        """The joint steps whose loss, if there was one, now stands against a single device."""
        is_traced = any(len(ends - {HOST}) == 1 for ends in self._job.barred)
        return [
            step for step in (_OPENING, _PINNING, _CLOSING) if is_traced and step in self._job.done
        ]

    def _take(self, name: str, steps: Sequence[Step]) -> None:
        # After a loss, only one step at a time can show which device is at fault.
        if self._job.done:
            in_turn(steps, self._announce)
        else:
            at_once(name, steps, self._announce, self._beat)

    def set_up(self) -> None:
        self._open_devices()
        self._pin_memory()
        for one, other in self.pairs():
            if self._allows(one, other):
                self._announce(f"joining {one} and {other}", [one, other])
                reach = self._devices[one].join(self._devices[other])
                self.reaches[one, other] = self.reaches[other, one] = reach

    def pairs(self) -> list[Pair]:
        """Those that are to be joined. A level takes only enough to cover the physical links."""
        if self._plan.host_links_only:
            return []
        if self._plan.budget_s is None:
            return [*combinations(self.gpus, 2), *combinations(self.nodes, 2)]
        gone = self.card_of.keys() - self.gpus
        return [*covering_pairs(self.cards, gone), *combinations(self.nodes, 2)]

    def _open_devices(self) -> None:
        def opening(info: DeviceInfo, work: Callable[[DeviceInfo], None]) -> Step:
            return Step(f"opening {info.name}", (info.name,), partial(work, info))

        # The first of each model goes alone: it starts the driver, and makes any shared context.
        firsts: dict[tuple[str, str], DeviceInfo] = {}
        for info in self.infos.values():
            firsts.setdefault((info.backend, info.model), info)
        others = [info for info in self.infos.values() if info not in firsts.values()]
        in_turn([opening(info, self._claim) for info in firsts.values()], self._announce)
        self._take(_OPENING, [opening(info, self._claim) for info in others])
        # Kernels are built in turn, so that each model's are compiled once.
        in_turn([opening(info, self._own_end) for info in self.infos.values()], self._announce)

    def _pin_memory(self) -> None:
        def pinning(gpu: DeviceInfo, work: Callable[[DeviceInfo], None]) -> Step:
            return Step(f"pinning memory for {gpu.name}", (gpu.name, HOST), partial(work, gpu))

        gpus = [self.infos[name] for name in self.gpus if self._allows(name, HOST)]
        self._take(_PINNING, [pinning(gpu, self._pin) for gpu in gpus])
        in_turn([pinning(gpu, self._pinned_end) for gpu in gpus], self._announce)

    def _wanted_bytes(self, flows: int) -> int:
        """A slot for each copy of each flow, and one to warm up with."""
        plan = self._plan
        if plan.host_links_only:
            return (QUICK_COPIES + 1) * SIZE_BYTES
        size_bytes = max(plan.size_bytes or SIZE_BYTES, 32 * MIB * plan.sweep)
        return flows * (((plan.copies or COPIES) + 1) * size_bytes + PAGE_BYTES)

    def _claim(self, info: DeviceInfo) -> None:
        device = self._devices[info.name] = self._open(info)
        if self._plan.size_bytes or self._plan.host_links_only:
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
        self._memories[info.name] = as_much_as_possible(device.allocate, min(wanted, most))

    def _own_end(self, info: DeviceInfo) -> None:
        device, buffer = self._devices[info.name], self._memories[info.name]
        owner = self._owners[info.name] = Owner(device)
        self._ends[info.name] = End(owner, device, buffer, buffer.numa_node)

    def _pin(self, gpu: DeviceInfo) -> None:
        wanted = self._wanted_bytes(2)
        if self._plan.budget_s is not None:
            # Pinning is slow, so the partitions of a card share what the whole card would get.
            wanted //= len(self.card_of[gpu.name])
        wanted = min(wanted, self._host_share_bytes, MOST_DEVICE_BYTES)
        wanted = min(wanted, gpu.max_buffer_bytes or wanted, self._memories[gpu.name].size_bytes)
        with numa.near(topology.numa_node(gpu)):
            buffer = as_much_as_possible(self._devices[gpu.name].allocate_pinned, wanted)
        self._pinned_memories[gpu.name] = buffer

    def _pinned_end(self, gpu: DeviceInfo) -> None:
        device, buffer = self._devices[gpu.name], self._pinned_memories[gpu.name]
        node = numa.node_of(buffer.host_address or 0)
        nearest = next((info for info in self._hosts if node in info.numa_nodes), self._hosts[0])
        if nearest.name not in self._owners:
            self._owners[nearest.name] = Owner(self._open(nearest))
        self._pinned[gpu.name] = End(self._owners[nearest.name], device, buffer, node)
        self.reaches[gpu.name, HOST] = Reach(("push", "pull"), device.reaches_pinned)

    def _close(self, name: str) -> None:
        owner = self._owners[name]
        for memories in (self._memories, self._pinned_memories):
            if name in memories:
                owner.device.release(memories[name])
        owner.close()

    def close(self) -> None:
        """The worker may go on to another job, which needs all of the memory."""
        steps = [
            Step(f"closing {name}", (name,), partial(self._close, name)) for name in self.infos
        ]
        self._take(_CLOSING, steps)
        # The parts of the host that only checked pinned memory.
        for name in self._owners.keys() - self.infos.keys():
            self._close(name)

    def worker(self, route: Route) -> Owner:
        return self._owners[route.worker]

    def end(self, name: str, partner: str) -> End:
        return self._pinned[partner] if name == HOST and not is_host(partner) else self._ends[name]

    def ends_of(self, route: Route) -> tuple[End, End]:
        return self.end(route.source, route.target), self.end(route.target, route.source)
