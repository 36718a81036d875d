"""The order of a level's scenarios: what is never dropped, then the rest while the time lasts."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple, get_args

from nodeproof.checks.links.model import Group, LeftOut
from nodeproof.checks.links.scenarios import HOST, Scenario
from nodeproof.model.hardware import DeviceInfo, pci_slot

# For each physical card, the names of its devices.
Cards = Sequence[Sequence[str]]
Pair = tuple[str, str]

_GROUPS: tuple[Group, ...] = get_args(Group)


class Tiers(NamedTuple):
    required: list[Scenario]
    optional: list[Scenario]


# Up to this many GPUs, a level joins every pair, and a burn-in runs every scenario.
FEW_DEVICES = 8


def cards_of(gpus: Sequence[DeviceInfo]) -> list[list[str]]:
    """The slices or partitions of a card share its slot. A few devices can each count as a card."""
    cards = defaultdict(list)
    for gpu in gpus:
        slot = pci_slot(gpu.pci_address) if len(gpus) > FEW_DEVICES else ""
        cards[slot or gpu.name].append(gpu.name)
    return list(cards.values())


def _delegate(card: Sequence[str], turn: int, gone: Collection[str]) -> str | None:
    start = turn % len(card)
    return next((name for name in (*card[start:], *card[:start]) if name not in gone), None)


def covering_pairs(cards: Cards, gone: Collection[str] = ()) -> list[Pair]:
    """One pair of devices for each two cards, and a peer for every device.

    A card's partitions take turns. If one is `gone`, the next stands in, and no other pair changes.
    """
    pairs = []
    for first, second in combinations(range(len(cards)), 2):
        # A card's turn is the other's place among the rest.
        one = _delegate(cards[first], second - 1, gone)
        other = _delegate(cards[second], first, gone)
        if one and other:
            pairs.append((one, other))
    paired = {name for pair in pairs for name in pair}
    for card in cards:
        for place, name in enumerate(card):
            neighbour = _delegate(card, place + 1, gone)
            if neighbour and neighbour != name and name not in paired and name not in gone:
                pairs.append((name, neighbour))
                paired |= {name, neighbour}
    return pairs


def group_of(scenario: Scenario) -> Group:
    if scenario.is_latency:
        return "latency"
    if scenario.pattern == "one-to-many" or scenario.pattern == "many-to-one":
        return "fan"
    return scenario.pattern


def _required(scenarios: Sequence[Scenario], cards: Cards) -> list[Scenario]:
    """One copy on each path. It is timed once for each of a card's physical links.

    A rate between NUMA nodes takes copies far larger than the cache, so those are timed later.
    """
    card_of = {name: card[0] for card in cards for name in card} | {HOST: HOST}
    by_path: dict[Pair, Scenario] = {}
    for scenario in scenarios:
        if group_of(scenario) == "one-way":
            by_path.setdefault((scenario.source, scenario.target), scenario)
    by_link: dict[Pair, Scenario] = {}
    for (source, target), scenario in by_path.items():
        if not scenario.is_host_only and card_of[source] != card_of[target]:
            by_link.setdefault((card_of[source], card_of[target]), scenario)
    timed = set(by_link.values())
    required = [one if one in timed else replace(one, is_timed=False) for one in by_path.values()]
    # A host of one NUMA node has no path but this.
    local = [one for one in scenarios if one.pattern == "local" and one.is_host_only]
    return required + local[:1]


def _in_rounds(scenarios: Sequence[Scenario], cards: Cards, nodes: Sequence[str]) -> list[Scenario]:
    """A round is one way of copying, on every path that has it.

    In a round each device has its turn before any has another. So wherever the time ends, like
    devices have like figures.
    """
    seats = {name: (seat, len(cards)) for seat, card in enumerate(cards) for name in card}
    seats |= {name: (seat, len(nodes)) for seat, name in enumerate(nodes)}
    places = {name: place for card in cards for place, name in enumerate(card)}
    rounds: dict[object, int] = {}

    def distance(scenario: Scenario) -> int:
        source, target, _ = scenario.routes[0]
        if HOST in (source, target):
            return 0
        (start, count), (end, _) = seats[source], seats[target]
        ahead = (end - start) % count
        # Such a pair is listed once, so the two halves of its ring belong together.
        is_mutual = scenario.pattern == "duplex" and scenario.mode != "push-pull"
        return min(ahead, count - ahead) if is_mutual else ahead

    def rank(scenario: Scenario) -> tuple[int, ...]:
        group = _GROUPS.index(group_of(scenario))
        way = (scenario.is_host_only, HOST in scenario.ends, scenario.mode, scenario.engine)
        return (
            group,
            rounds.setdefault((group, scenario.pattern, way), len(rounds)),
            distance(scenario),
            places.get(scenario.routes[0].worker, 0),
        )

    return sorted(scenarios, key=rank)


def in_tiers(scenarios: Sequence[Scenario], cards: Cards, nodes: Sequence[str]) -> Tiers:
    required = _required(scenarios, cards)
    if sum(map(len, cards)) == 1:
        # A lone GPU has few scenarios, and it idles during the host's.
        own = [one for one in scenarios if not one.is_host_only]
        required = own + [one for one in required if one.is_host_only]
    taken = set(required)
    return Tiers(required, _in_rounds([one for one in scenarios if one not in taken], cards, nodes))


def count_left_out(planned: Iterable[Scenario], skipped: Iterable[Scenario]) -> list[LeftOut]:
    totals = Counter(group_of(one) for one in planned if one.is_timed)
    counts = Counter(map(group_of, skipped))
    return [
        LeftOut(group=group, count=counts[group], total=totals[group])
        for group in _GROUPS
        if counts[group]
    ]
