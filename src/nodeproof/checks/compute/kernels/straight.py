"""The two small processes as one formula each, with no scratch."""

from collections.abc import Sequence
from functools import cache
from itertools import product

from nodeproof.checks.compute.kernels import physics
from nodeproof.checks.compute.kernels.graph import Graph, Node
from nodeproof.checks.compute.processes import Process
from nodeproof.kernels.reals import Number, Statement, fixed, trace_reals

MOST_GLUONS = 2


def to_outgoing(particle: int) -> float:
    """The factor from a momentum as given to one that the formulas take."""
    return (-1 if particle < 2 else 1) / physics.UNIT


def _ggtt(*momenta: Sequence[Number]) -> Sequence[Number]:
    graph = Graph(2)
    known: dict[Node, Sequence[Number]] = {
        node: [fixed(to_outgoing(particle) * part) for part in momenta[particle]]
        for particle, node in enumerate(graph.momenta)
    }

    def value_of(node: Node) -> Sequence[Number]:
        if node not in known:
            assert node.formula
            known[node] = [*map(fixed, node.formula(*(value_of(one.node) for one in node.inputs)))]
        return known[node]

    # One polarisation at a time, so that few spinors are held at once.
    cases = product((0, 1), repeat=4)
    return value_of(graph.total([graph.squared_pair((p, q), ((a,), (b,))) for p, q, a, b in cases]))


@cache
def statements(process: Process) -> list[Statement]:
    return trace_reals(_ggtt if process.gluons else physics.eemumu, [4] * process.particles)
