"""One batch of a scenario: fill, copy behind a gate, time, and verify.

Each copy has slots of its own, so the check proves every one. Slot 0 is an untimed warm-up.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

from nodeproof.checks.links.ends import PAGE_BYTES, End, Owner, Part, whole_pages
from nodeproof.checks.links.fabric import Fabric
from nodeproof.checks.links.scenarios import Route, Scenario
from nodeproof.devices.protocol import STRANGERS, Launch, Queue
from nodeproof.devices.threads import ThreadQueue
from nodeproof.model.quantities import WORD_BYTES
from nodeproof.model.seeds import key_for
from nodeproof.model.wrong_data import WrongData

# More could fill a driver's queue while the gate is shut.
MOST_COPIES = 128


class Relay(ThreadQueue):
    """Copies by way of host memory, with each owner's plain read and write."""

    def __init__(self, source: Part, target: Part) -> None:
        super().__init__()
        self._source, self._target = source, target

    def copy(self, offset: int, size_bytes: int) -> None:
        source, target = self._source, self._target
        data = source.owner.payloads.queue.read(source.own, offset, size_bytes)
        target.owner.payloads.queue.write(target.own, offset, data)


class Lane(NamedTuple):
    """A route, made ready."""

    source: Part
    target: Part
    worker: Owner
    queue: Queue | Relay
    copy: Callable[[int], None]


class Fault(NamedTuple):
    route: Route
    found: WrongData
    source_intact: bool


class Batch(NamedTuple):
    # For each route, as `rates_of` takes them. None if the gate gave way.
    times: list[list[float]] | None
    faults: list[Fault]


def queue_numbers(routes: Sequence[Route]) -> list[int]:
    workers = [route.worker for route in routes]
    return [workers[:place].count(worker) for place, worker in enumerate(workers)]


def room_bytes(fabric: Fabric, scenario: Scenario) -> int:
    """What each flow may take at each of its ends."""
    uses = Counter(end for route in scenario.routes for end in fabric.ends_of(route))
    return min(whole_pages(end.memory.size_bytes // count) for end, count in uses.items())


def _lanes(
    fabric: Fabric, scenario: Scenario, size_bytes: int, slots: int, relayed: bool
) -> list[Lane]:
    taken: Counter[End] = Counter()

    def carve(end: End) -> Part:
        part = end.part(taken[end], slots * size_bytes)
        taken[end] += whole_pages(slots * size_bytes + PAGE_BYTES - 1)
        return part

    def lane(route: Route, number: int) -> Lane:
        source, target = map(carve, fabric.ends_of(route))
        worker, words = fabric.worker(route), size_bytes // WORD_BYTES
        make = partial(Lane, source, target, worker)
        if relayed or fabric.reaches.get(route[:2]) == STRANGERS:
            relay = Relay(source, target)
            return make(relay, lambda slot: relay.copy(slot * size_bytes, size_bytes))
        queue, buffers = worker.queue(number), (target.shared, source.shared)
        if scenario.engine == "copy":
            return make(queue, lambda slot: queue.copy(*buffers, slot * size_bytes, size_bytes))
        launch = partial(Launch, worker.copy, words)
        return make(queue, lambda slot: queue.launch([launch((*buffers, slot * words, words))]))

    return list(map(lane, scenario.routes, queue_numbers(scenario.routes)))


def _time(
    lanes: Sequence[Lane], copies: int, gated: bool, while_busy: Callable[[], None]
) -> list[list[float]] | None:
    """Two devices' time stamps cannot be subtracted. So the lead's clock stamps each start too."""
    lead = lanes[0]
    gate = lead.queue.hold() if gated else None
    opened = lead.queue.mark(wakes=False)
    marks: list[list[Any]] = []
    for lane in lanes:
        if lane is not lead:
            lane.queue.wait_for(opened)
        lane.copy(0)
        marks.append([lane.queue.mark(wakes=False)])
    foreign = [number for number, lane in enumerate(lanes) if lane.worker is not lead.worker]
    seen = []
    for number in foreign:
        lead.worker.clock.wait_for(marks[number][0])
        seen.append(lead.worker.clock.mark(wakes=False))
    for slot in range(1, copies + 1):
        for lane, own in zip(lanes, marks, strict=True):
            lane.copy(slot)
            own.append(lane.queue.mark(wakes=False))
    for own in marks[1:]:
        lead.queue.wait_for(own[-1])
    closed = lead.queue.mark(wakes=False)
    if gate:
        gate.open()
    while_busy()
    for queue in [lane.queue for lane in lanes] + ([lead.worker.clock] if foreign else []):
        queue.finish()

    near = [mark for number, own in enumerate(marks) if number not in foreign for mark in own]
    on_lead = iter(accumulate(lead.queue.seconds_between([opened, *near, *seen, closed])))
    times = [[] if n in foreign else [next(on_lead) for _ in own] for n, own in enumerate(marks)]
    *starts, end = on_lead
    for number, start in zip(foreign, starts, strict=True):
        steps = lanes[number].queue.seconds_between(marks[number])
        times[number] = list(accumulate(steps, initial=min(start, end - sum(steps))))
    return times if gate is None or gate.held() else None


def run_batch(
    fabric: Fabric,
    scenario: Scenario,
    size_bytes: int,
    copies: int,
    key: int,
    *,
    gated: bool = True,
    relayed: bool = False,
    while_busy: Callable[[], None] = lambda: None,
) -> Batch:
    """Run a scenario once ungated first: behind a gate, a driver's lazy set-up would deadlock."""
    lanes = _lanes(fabric, scenario, size_bytes, copies + 1, relayed)
    keys = [(key_for(key, n, "sent"), key_for(key, n, "stale")) for n in range(len(lanes))]
    for lane, pair in zip(lanes, keys, strict=True):
        for part, part_key in zip((lane.source, lane.target), pair, strict=True):
            part.owner.payloads.fill(part.own, part_key)
    for owner in {part.owner for lane in lanes for part in (lane.source, lane.target)}:
        owner.payloads.queue.finish()
    # A staged copy may wait for the CPU.
    times = _time(lanes, copies, gated and scenario.mode != "staged" and not relayed, while_busy)
    faults = []
    for route, lane, pair in zip(scenario.routes, lanes, keys, strict=True):
        if found := lane.target.owner.payloads.check(lane.target.own, *pair):
            intact = lane.source.owner.payloads.check(lane.source.own, *pair) is None
            faults.append(Fault(route, found, intact))
    return Batch(times, faults)
