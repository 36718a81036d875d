"""Which copies to run, given who can reach whom. These are the scenarios of AMD's kfdtest."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, permutations
from typing import NamedTuple

from nodeproof.checks.links.model import Engine, Pattern
from nodeproof.devices.protocol import STRANGERS, Reach
from nodeproof.model.hardware import Mode, is_host

HOST = "host"
# By ordered pair of ends; (gpu, HOST) is a GPU's link to the host. A barred pair is missing.
Reaches = Mapping[tuple[str, str], Reach]


class Route(NamedTuple):
    source: str
    target: str
    # The end that does the copying.
    worker: str


@dataclass(frozen=True)
class Scenario:
    pattern: Pattern
    mode: Mode
    engine: Engine
    routes: tuple[Route, ...]
    is_latency: bool = False
    # Set in a sweep over sizes.
    size_bytes: int | None = None
    # If not, one short batch is copied and verified, and gives no figure.
    is_timed: bool = True

    def _side(self, which: int) -> str:
        routes = self.routes[:1] if self.pattern == "duplex" else self.routes
        return ",".join(dict.fromkeys(route[which] for route in routes))

    @property
    def source(self) -> str:
        return self._side(0)

    @property
    def target(self) -> str:
        return self._side(1)

    @property
    def ends(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(end for route in self.routes for end in route[:2]))

    @property
    def is_host_only(self) -> bool:
        return all(map(is_host, self.ends))

    @property
    def name(self) -> str:
        arrow = "<->" if self.pattern == "duplex" else "->"
        what = "latency" if self.is_latency else f"{self.mode} {self.engine}"
        size = f" {self.size_bytes} B" if self.size_bytes else ""
        untimed = "" if self.is_timed else " untimed"
        return f"{self.source} {arrow} {self.target} {what}{size}{untimed}"


def _route(source: str, target: str, mode: Mode) -> Route:
    return Route(source, target, target if mode == "pull" else source)


def _one_way(source: str, target: str, mode: Mode, engine: Engine) -> Scenario:
    return Scenario("one-way", mode, engine, (_route(source, target, mode),))


def _latency(source: str, target: str) -> Scenario:
    return Scenario("one-way", "pull", "kernel", (_route(source, target, "pull"),), is_latency=True)


def _push_pull(driver: str, other: str, engine: Engine) -> Scenario:
    routes = (Route(driver, other, driver), Route(other, driver, driver))
    return Scenario("duplex", "push-pull", engine, routes)


def _steerable(reach: Reach) -> Engine | None:
    """The engine with which we can choose who copies."""
    return "copy" if "push" in reach.copy_modes else "kernel" if reach.kernel else None


def host_copies(gpu: str, engine: Engine = "copy") -> list[Scenario]:
    return [_one_way(HOST, gpu, "pull", engine), _one_way(gpu, HOST, "push", engine)]


def _host_link(gpu: str, reach: Reach) -> Iterator[Scenario]:
    yield from host_copies(gpu)
    if reach.kernel:
        yield from host_copies(gpu, "kernel")
        yield _latency(HOST, gpu)
    yield _push_pull(gpu, HOST, "copy")


def _direction(source: str, target: str, reach: Reach) -> Iterator[Scenario]:
    for mode in ("staged",) if reach == STRANGERS else reach.copy_modes:
        yield _one_way(source, target, mode, "copy")
    if reach.kernel:
        yield _one_way(source, target, "push", "kernel")
        yield _one_way(source, target, "pull", "kernel")
        yield _latency(source, target)


def _duplex(one: str, other: str, reach: Reach, two_queues: bool) -> Iterator[Scenario]:
    def both_ways(mode: Mode, engine: Engine) -> Scenario:
        routes = (_route(one, other, mode), _route(other, one, mode))
        return Scenario("duplex", mode, engine, routes)

    if engine := _steerable(reach):
        yield from (both_ways("push", engine), both_ways("pull", engine))
        if two_queues:
            yield from (_push_pull(one, other, engine), _push_pull(other, one, engine))
    if "driver" in reach.copy_modes:
        yield both_ways("driver", "copy")


def _fan(pattern: Pattern, routes: Sequence[Route], reaches: Reaches) -> Iterator[Scenario]:
    if len(routes) > 1:
        by_copy = all("push" in reaches[route[:2]].copy_modes for route in routes)
        yield Scenario(pattern, "push", "copy" if by_copy else "kernel", tuple(routes))


def _fans(gpus: Sequence[str], reaches: Reaches) -> Iterator[Scenario]:
    def direct(source: str, target: str) -> bool:
        reach = reaches.get((source, target), STRANGERS)
        return reach != STRANGERS and "staged" not in reach.copy_modes

    for gpu in gpus:
        out = [Route(gpu, end, gpu) for end in (*gpus, HOST) if direct(gpu, end)]
        yield from _fan("one-to-many", out, reaches)
        yield from _fan("many-to-one", [Route(g, gpu, g) for g in gpus if direct(g, gpu)], reaches)
    # Only queues of one runtime can share a gate and a clock.
    left = [gpu for gpu in gpus if direct(gpu, HOST)]
    while left:
        first = left[0]
        family = [first, *(g for g in left if reaches.get((first, g), STRANGERS) != STRANGERS)]
        yield from _fan("many-to-one", [Route(gpu, HOST, gpu) for gpu in family], reaches)
        left = [gpu for gpu in left if gpu not in family]


def _local(end: str, engine: Engine) -> Scenario:
    return Scenario("local", "push", engine, (Route(end, end, end),))


def every_scenario(
    gpus: Sequence[str], nodes: Sequence[str], reaches: Reaches
) -> Iterator[Scenario]:
    """Simple ones come first, so that a bad path is known before it can hang a larger one."""
    for gpu in gpus:
        yield from (_local(gpu, "copy"), _local(gpu, "kernel"))
        if (gpu, HOST) in reaches:
            yield from _host_link(gpu, reaches[gpu, HOST])
    yield from (_local(node, "kernel") for node in nodes)
    for ends in (gpus, nodes):
        for pair in filter(reaches.__contains__, permutations(ends, 2)):
            yield from _direction(*pair, reaches[pair])
        for pair in filter(reaches.__contains__, combinations(ends, 2)):
            # A NUMA node's threads are one queue.
            yield from _duplex(*pair, reaches[pair], two_queues=ends is gpus)
    yield from _fans(gpus, reaches)
