"""The layout for a CPU: events across the lanes of a vector, and small routines driven by a table.

Polarisations are visited in Gray-code order. Each builds the currents that it lacks, then its
amplitudes, then their colour sums.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from nodeproof.checks.compute.kernels import straight
from nodeproof.checks.compute.kernels.graph import Graph, Input, Node
from nodeproof.checks.compute.kernels.routines import (
    Signature,
    Table,
    by_signature,
    missing,
    statements_of,
    table_of,
)
from nodeproof.checks.compute.processes import Process
from nodeproof.kernels.emit_llvm import load_arguments
from nodeproof.kernels.emit_reals import Vector, llvm_lines
from nodeproof.kernels.program import template
from nodeproof.kernels.reals import Load

_BOTH_SPINS = ((0, 1), (0, 1))
# Half of a usual second-level cache. Beyond it, currents are faster computed again than kept.
_SCRATCH_BYTES = 2**19


@dataclass(frozen=True)
class Plan:
    routines: dict[Signature, Table]
    # Each a routine, and how many of its rows to run next.
    steps: list[tuple[Signature, int]]
    scratch_numbers: int
    result_address: int


def _states(gluons: int) -> list[tuple[int, ...]]:
    codes = (number ^ number >> 1 for number in range(2**gluons))
    return [tuple(code >> gluon & 1 for gluon in range(gluons)) for code in codes]


@cache
def _squares(gluons: int) -> tuple[Graph, list[list[Node]]]:
    graph, squares = Graph(gluons), []
    for state in _states(gluons):
        amplitudes = [graph.amplitudes([word], state, _BOTH_SPINS) for word in graph.orderings]
        parts = ([Input(node, part) for node in amplitudes] for part in range(8))
        sums = [graph.colour_sum(inputs, (0, 1), state, n) for n, inputs in enumerate(parts)]
        squares.append(sums)
    return graph, squares


@cache
def _plan(gluons: int, kept: int) -> Plan:
    """Words of up to `kept` gluons have a home for each polarisation. Longer ones have one."""
    graph, squares = _squares(gluons)
    addresses = {node: 4 * particle for particle, node in enumerate(graph.momenta)}
    free = 4 * len(graph.momenta)
    homes: dict[object, int] = {}
    tenants: dict[int, Node] = {}
    steps = []
    rows: dict[Signature, list[Node]] = defaultdict(list)
    total = graph.total([square for row in squares for square in row])
    for roots in [*squares, [total]]:
        levels = defaultdict(list)
        for node in missing(roots, lambda node: tenants.get(addresses.get(node, -1)) is node):
            name = node.name
            home = name if len(name.word) <= kept or node.size == 1 else (name.role, name.word)
            if home not in homes:
                homes[home], free = free, free + node.size
            addresses[node] = homes[home]
            levels[node.depth].append(node)
        for _, nodes in sorted(levels.items()):
            tenants.update({addresses[node]: node for node in nodes})
            for signature, like in by_signature(nodes).items():
                # Amplitudes with the same first and last gluon share their sandwiches.
                like.sort(key=lambda node: node.name.word[:1] + node.name.word[-1:])
                rows[signature] += like
                steps.append((signature, len(like)))

    def address_of(one: Input) -> int:
        return addresses[one.node] + (one.component or 0)

    routines = {signature: table_of(nodes, address_of) for signature, nodes in rows.items()}
    return Plan(routines, steps, free, addresses[total])


def plan_for(gluons: int, vector: Vector) -> Plan:
    plans = (_plan(gluons, kept) for kept in range(gluons - 1, 2, -1))
    fitting = (plan for plan in plans if plan.scratch_numbers * vector.size_bytes <= _SCRATCH_BYTES)
    return next(fitting, None) or _plan(gluons, 2)


def _is_straight(process: Process, vector: Vector) -> bool:
    # Without AVX's three operands, ggtt as one formula outgrows the cache of decoded instructions.
    return process.gluons <= (straight.MOST_GLUONS if vector.size_bytes >= 32 else 0)


def table(process: Process, vector: Vector) -> NDArray[np.uint32]:
    """For each step its routine's number, its count of rows, and the rows, as offsets in bytes."""
    pieces = []
    if not _is_straight(process, vector):
        plan = plan_for(process.gluons, vector)
        numbers = {signature: n for n, signature in enumerate(plan.routines)}
        done = dict.fromkeys(plan.routines, 0)
        for signature, count in plan.steps:
            rows = plan.routines[signature].rows[done[signature] : done[signature] + count]
            pieces += [np.array([numbers[signature], count]), rows.ravel() * vector.size_bytes]
            done[signature] += count
    return np.concatenate([*pieces, np.array([0, 0])]).astype(np.uint32)


def _indented(lines: Iterable[str]) -> str:
    return "\n".join(f"  {line}" for line in lines)


def _source(file: str, **holes: object) -> str:
    return template("nodeproof.checks.compute.kernels", file, **holes)


def _routine(number: int, signature: Signature, table: Table, vector: Vector) -> str:
    read: set[int] = set()

    def address(which: int, component: int) -> tuple[list[str], str, int]:
        column, distance = table.places[which]
        loads = [
            f"%e{column} = getelementptr i32, ptr %row, i64 {column}",
            f"%o{column} = load i32, ptr %e{column}",
            f"%w{column} = zext i32 %o{column} to i64",
            f"%c{column} = getelementptr i8, ptr %scratch, i64 %w{column}",
        ]
        lines = [] if column in read else loads
        read.add(column)
        return lines, f"%c{column}", distance + component

    body = llvm_lines(
        statements_of(signature),
        vector,
        lambda load: address(load.source, load.component),
        lambda component: address(-1, component),
    )
    return _source("routine.ll", number=number, body=_indented(body), columns=table.rows.shape[1])


def _scaled_momenta(process: Process, vector: Vector) -> Iterator[str]:
    aligned = f"align {vector.size_bytes}"
    for place in range(4 * process.particles):
        yield f"%from{place} = getelementptr {vector}, ptr %events, i64 {place}"
        yield f"%given{place} = load {vector}, ptr %from{place}, {aligned}"
        factor = vector.constant(straight.to_outgoing(place // 4))
        yield f"%scaled{place} = fmul {vector} %given{place}, {factor}"
        yield f"%to{place} = getelementptr {vector}, ptr %scratch, i64 {place}"
        yield f"store {vector} %scaled{place}, ptr %to{place}, {aligned}"


def source(process: Process, vector: Vector) -> str:
    """An item is one vector of events. Momenta lie as [item][particle][component][lane]."""
    holes = {
        "load_arguments": load_arguments("momenta values table"),
        "vector": vector,
        "numbers": 4 * process.particles,
    }
    if _is_straight(process, vector):

        def given(load: Load) -> tuple[list[str], str, int]:
            return [], "%events", 4 * load.source + load.component

        body = llvm_lines(straight.statements(process), vector, given, lambda _: ([], "%value", 0))
        return _source("straight.ll", body=_indented(body), **holes)
    plan = plan_for(process.gluons, vector)
    routines = [
        _routine(number, *pair, vector) for number, pair in enumerate(plan.routines.items())
    ]
    return "\n".join(routines) + _source(
        "steps.ll",
        scaled_momenta=_indented(_scaled_momenta(process, vector)),
        routines=", ".join(f"ptr @routine{number}" for number in range(len(routines))),
        routine_count=len(routines),
        scratch_numbers=plan.scratch_numbers,
        result_address=plan.result_address,
        **holes,
    )
