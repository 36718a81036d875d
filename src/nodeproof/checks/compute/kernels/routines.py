"""Nodes with one formula share a routine, which loops over a table of their addresses."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nodeproof.checks.compute.kernels.graph import Input, Node
from nodeproof.kernels.reals import Formula, Statement, trace_reals


class Signature(NamedTuple):
    formula: Formula
    sizes: tuple[int, ...]


def signature_of(node: Node) -> Signature:
    assert node.formula
    return Signature(node.formula, tuple(one.size for one in node.inputs))


@cache
def statements_of(signature: Signature) -> list[Statement]:
    return trace_reals(*signature)


def by_signature(nodes: Iterable[Node]) -> dict[Signature, list[Node]]:
    groups = defaultdict(list)
    for node in nodes:
        groups[signature_of(node)].append(node)
    return groups


def missing(roots: Iterable[Node], is_ready: Callable[[Node], bool]) -> list[Node]:
    """The roots and all that they need, less what is ready."""
    found: dict[Node, None] = {}

    def visit(node: Node) -> None:
        if node.formula and node not in found and not is_ready(node):
            for one in node.inputs:
                visit(one.node)
            found[node] = None

    for root in roots:
        visit(root)
    return list(found)


@dataclass(frozen=True)
class Table:
    """A row for each node. Addresses that are always the same distance apart share a column."""

    rows: NDArray[np.int64]
    # For each input, and then the output: its column, and its distance from that.
    places: list[tuple[int, int]]


def table_of(nodes: Sequence[Node], address_of: Callable[[Input], int]) -> Table:
    full = np.array([[*map(address_of, node.inputs), address_of(Input(node))] for node in nodes])
    columns: dict[bytes, tuple[int, int]] = {}
    places = []
    for number, addresses in enumerate(full.T):
        distances = (addresses - addresses[0]).tobytes()
        column, first = columns.setdefault(distances, (len(columns), number))
        places.append((column, int(addresses[0] - full[0, first])))
    return Table(full[:, [first for _, first in columns.values()]], places)
