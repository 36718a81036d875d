"""The layout for a GPU: a group of threads holds a few events, and takes one node a thread.

Nodes of one size lie as [16-byte piece][node], so that neighbouring threads read neighbouring
pieces. Gluons that are not *held* have one polarisation at a time, in a loop around everything.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import groupby, product
from typing import NamedTuple

from nodeproof.checks.compute.kernels import routines
from nodeproof.checks.compute.kernels.graph import CHOSEN, Graph, Input, Node

WARP = 32
_SPIN_PAIRS = list(product([(0,), (1,)], repeat=2))
# Up to here one thread can hold every ordering's amplitude in registers.
_MOST_GLUONS_IN_REGISTERS = 4


class Shelf(NamedTuple):
    """How a node lies: `width` numbers together, and such pieces `stride` apart."""

    width: int
    stride: int

    def offset(self, component: int) -> int:
        return component // self.width * self.stride + component % self.width


class Batch(NamedTuple):
    """Nodes of one step that run the same code."""

    signature: routines.Signature
    nodes: list[Node]

    @property
    def warps(self) -> int:
        return -(-len(self.nodes) // WARP)

    @property
    def cost(self) -> int:
        return len(routines.statements_of(self.signature))


@dataclass(frozen=True)
class Plan:
    steps: list[list[Batch]]
    addresses: dict[Node, int]
    shelves: dict[Node, Shelf]
    scratch_numbers: int
    # The first event's first. The other events' follow.
    momentum: Node
    choice: Node | None
    total: Node

    def address_of(self, one: Input) -> int:
        return self.addresses[one.node] + self.shelves[one.node].offset(one.component or 0)


def _squares(graph: Graph, state: tuple[int, ...]) -> Iterator[Node]:
    def ends(word: tuple[int, ...]) -> tuple[int, int]:
        return word[0], word[-1]

    for a, b in _SPIN_PAIRS:
        if graph.gluons <= _MOST_GLUONS_IN_REGISTERS:
            yield graph.squared(state, (a, b))
            continue
        places: dict[tuple[int, ...], tuple[Node, int]] = {}
        for _, group in groupby(sorted(graph.orderings, key=ends), ends):
            node = graph.amplitudes(words := list(group), state, (a, b))
            places |= {word: (node, 2 * number) for number, word in enumerate(words)}
        for parity, part in product((0, 1), repeat=2):
            parts = [Input(places[word][0], places[word][1] + part) for word in graph.orderings]
            yield graph.colour_sum(parts, (parity,), state, a, b, part)


def _steps(nodes: Sequence[Node]) -> list[list[Batch]]:
    """Currents form a chain of narrow steps. What only the amplitudes need fills the gaps."""
    groups = defaultdict(list)
    for node in sorted(nodes, key=lambda node: node.name):
        shapes = tuple(one.node.size for one in node.inputs)
        groups[node.name.role, routines.signature_of(node), shapes].append(node)
    batches = [Batch(signature, like) for (_, signature, _), like in groups.items()]
    number_of = {node: number for number, batch in enumerate(batches) for node in batch.nodes}
    needs = [
        {number_of[one.node] for node in batch.nodes for one in node.inputs if one.node.formula}
        for batch in batches
    ]

    @cache
    def earliest(number: int) -> int:
        return 1 + max(map(earliest, needs[number]), default=-1)

    meeting = max(earliest(number_of[n]) for n in nodes if n.name.role in ("amplitude", "square"))
    early = {number for number in range(len(batches)) if earliest(number) < meeting}
    free = early.difference(*(needs[number] for number in early))
    steps: list[list[Batch]] = [[] for _ in range(1 + max(map(earliest, range(len(batches)))))]
    for number in sorted(range(len(batches)), key=lambda n: (n in free, -batches[n].warps)):
        first = earliest(number)
        choices = steps[first : meeting if number in free else first + 1]
        min(choices, key=lambda step: sum(batch.warps for batch in step)).append(batches[number])
    return [sorted(step, key=lambda batch: -batch.cost) for step in steps]


@cache
def plan_for(gluons: int, events: int, held: int, width: int) -> Plan:
    """`width` is the count of numbers in 16 bytes."""
    graphs = [Graph(gluons, event) for event in range(events)]
    states = [(*state, *[CHOSEN] * (gluons - held)) for state in product((0, 1), repeat=held)]
    totals = [
        g.total([square for state in states for square in _squares(g, state)]) for g in graphs
    ]
    nodes = routines.missing(totals, lambda node: False)
    given = [node for graph in graphs for node in (*graph.momenta, *graph.choices[held:])]

    def kind(node: Node) -> tuple[int, int]:
        # Amplitudes are read a part at a time.
        return (1 if node.size == 1 else 2 if node.name.role == "amplitude" else width), node.size

    addresses: dict[Node, int] = {}
    shelves: dict[Node, Shelf] = {}
    free = 0
    by_kind = sorted([*given, *nodes], key=lambda node: (-kind(node)[0], node.size, node.name))
    for (together, size), group in groupby(by_kind, kind):
        alike = list(group)
        shelves |= dict.fromkeys(alike, Shelf(together, together * len(alike)))
        addresses |= {node: free + together * number for number, node in enumerate(alike)}
        free += -(-size // together) * together * len(alike)
    choice = graphs[0].choices[held] if held < gluons else None
    scratch_numbers = free + -free % width
    momentum = graphs[0].momenta[0]
    return Plan(_steps(nodes), addresses, shelves, scratch_numbers, momentum, choice, totals[0])
