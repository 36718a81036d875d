"""A GPU layout as C, and its table of addresses."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nodeproof.checks.compute.kernels import straight
from nodeproof.checks.compute.kernels.gpu_plan import WARP, Batch, Plan, plan_for
from nodeproof.checks.compute.kernels.routines import Table, statements_of, table_of
from nodeproof.checks.compute.processes import Process
from nodeproof.kernels.emit_reals import BYTES, Precision, c_lines, c_operand
from nodeproof.kernels.program import template
from nodeproof.kernels.reals import Load
from nodeproof.model.errors import DeviceError
from nodeproof.model.quantities import format_size

_COLUMNS_AT_ONCE = 8


class Shape(NamedTuple):
    threads: int
    # That should fit one multiprocessor at once. It caps a thread's registers.
    groups: int
    events: int = 0
    held: int = 0


# By gluons and precision, the fastest first. The first that fits a device's shared memory is taken.
SHAPES: dict[tuple[int, Precision], list[Shape]] = {
    (0, "double"): [Shape(256, 1)],
    (0, "float"): [Shape(256, 1)],
    (2, "double"): [Shape(128, 2)],
    (2, "float"): [Shape(128, 3)],
    (3, "double"): [Shape(256, 3, 8, 3), Shape(128, 6, 4, 3), Shape(64, 6, 2, 3)],
    (3, "float"): [Shape(256, 4, 8, 3), Shape(128, 6, 4, 3)],
    (4, "double"): [
        Shape(128, 2, 2, 4),
        Shape(128, 4, 1, 4),
        Shape(64, 4, 1, 3),
        Shape(64, 4, 1, 2),
    ],
    (4, "float"): [Shape(256, 2, 4, 4), Shape(128, 4, 2, 4), Shape(64, 4, 1, 4)],
    (5, "double"): [
        Shape(384, 1, 1, 3),
        Shape(256, 1, 1, 2),
        Shape(128, 1, 1, 1),
        Shape(96, 1, 1, 0),
    ],
    (5, "float"): [
        Shape(640, 1, 1, 4),
        Shape(320, 2, 1, 3),
        Shape(256, 1, 1, 2),
        Shape(128, 1, 1, 1),
        Shape(96, 1, 1, 0),
    ],
}


def plan_of(process: Process, precision: Precision, shape: Shape) -> Plan:
    return plan_for(process.gluons, shape.events, shape.held, 16 // BYTES[precision])


def scratch_bytes(process: Process, precision: Precision, shape: Shape) -> int:
    return shape.events and plan_of(process, precision, shape).scratch_numbers * BYTES[precision]


def shape_for(process: Process, precision: Precision, most_bytes: int) -> Shape:
    for shape in SHAPES[process.gluons, precision]:
        if (needed := scratch_bytes(process, precision, shape)) <= most_bytes:
            return shape
    raise DeviceError(
        f"{process.name} in {precision} needs {format_size(needed)} of shared memory,"
        f" and this device has {format_size(most_bytes)}",
        cure="Leave it out with --process.",
    )


def _indented(lines: Iterable[str], depth: int = 1) -> Iterator[str]:
    return ("    " * depth + line for line in lines)


def _row_lines(plan: Plan, batch: Batch, table: Table, precision: Precision) -> Iterator[str]:
    example = batch.nodes[0]
    loaded: set[tuple[int, int]] = set()
    waiting: dict[int, dict[int, str]] = {}
    kinds = {1: "single", 2: "pair", 16 // BYTES[precision]: "piece"}

    def address(which: int, offset: int) -> str:
        column, distance = table.places[which]
        both = f"c{column // _COLUMNS_AT_ONCE}.v[{column % _COLUMNS_AT_ONCE // 2}]"
        return f"s + ({both} {'>> 16' if column % 2 else '& 0xffff'}) + {distance + offset}"

    def load(statement: Load) -> tuple[list[str], str]:
        source = example.inputs[statement.source]
        if source.component is not None:
            return [], f"*({address(statement.source, 0)})"
        shelf = plan.shelves[source.node]
        piece, within = divmod(statement.component, shelf.width)
        name, kind = f"p{statement.source}_{piece}", kinds[shelf.width]
        place = address(statement.source, piece * shelf.stride)
        line = f"const {kind} {name} = *(LOCAL {kind} *)({place});"
        lines = [] if (statement.source, piece) in loaded else [line]
        loaded.add((statement.source, piece))
        return lines, f"{name}.v[{within}]"

    def store(component: int, value: str) -> list[str]:
        shelf = plan.shelves[example]
        piece, kind = component // shelf.width, kinds[shelf.width]
        parts = waiting.setdefault(piece, {})
        parts[component] = value
        if len(parts) < min(shelf.width, example.size - piece * shelf.width):
            return []
        values = ", ".join(value for _, value in sorted(parts.items()))
        return [
            f"const {kind} r{piece} = {{{{{values}}}}};",
            f"*(LOCAL {kind} *)({address(-1, piece * shelf.stride)}) = r{piece};",
        ]

    return c_lines(statements_of(batch.signature), precision, load, store)


class _Step:
    """Its batches' rows end to end, each batch starting on a new warp."""

    def __init__(self, plan: Plan, batches: list[Batch]) -> None:
        self._plan, self._batches = plan, batches
        self._tables = [table_of(batch.nodes, plan.address_of) for batch in batches]
        self._rows = WARP * sum(batch.warps for batch in batches)
        self._loads = -(-max(table.rows.shape[1] for table in self._tables) // _COLUMNS_AT_ONCE)
        self.entries = self._rows * self._loads

    def table(self) -> NDArray[np.uint16]:
        """As [eight columns][row]."""
        columns = self._loads * _COLUMNS_AT_ONCE
        padded = [
            np.pad(t.rows, ((0, -len(t.rows) % WARP), (0, columns - t.rows.shape[1])))
            for t in self._tables
        ]
        whole = np.concatenate(padded).reshape(self._rows, self._loads, _COLUMNS_AT_ONCE)
        assert whole.max() < 2**16
        return whole.swapaxes(0, 1).astype(np.uint16).ravel()

    def lines(self, first_entry: int, precision: Precision) -> Iterator[str]:
        def fetch(row: str) -> list[str]:
            return [
                f"c{n} = table[{first_entry + n * self._rows} + {row}];" for n in range(self._loads)
            ]

        yield "{"
        # The addresses are on their way while the thread waits.
        first_row = f"(THREAD < {self._rows} ? THREAD : 0)"
        yield from (f"    columns {line}" for line in fetch(first_row))
        yield from ("    BARRIER();", "#pragma unroll 1")
        yield f"    for (u32 row = THREAD; row < {self._rows}; row += THREADS) {{"
        start = 0
        for batch, table in zip(self._batches, self._tables, strict=True):
            yield f"        {'else if' if start else 'if'} (row - {start} < {len(batch.nodes)}) {{"
            yield from (*_indented(_row_lines(self._plan, batch, table, precision), 3), "        }")
            start += WARP * batch.warps
        yield f"        if (THREADS >= {self._rows} || row + THREADS >= {self._rows})"
        yield from ("            break;", *_indented(fetch("row + THREADS"), 2), "    }", "}")


def table(process: Process, precision: Precision, shape: Shape) -> NDArray[np.uint16]:
    if not shape.events:
        return np.zeros(_COLUMNS_AT_ONCE, np.uint16)
    plan = plan_of(process, precision, shape)
    return np.concatenate([_Step(plan, batches).table() for batches in plan.steps])


def source(process: Process, precision: Precision, shape: Shape) -> str:
    def filled(file: str, **holes: object) -> str:
        common = {"real": precision, "groups": shape.groups, "numbers": 4 * process.particles}
        return template("nodeproof.checks.compute.kernels", file, **common, **holes)

    if not shape.events:
        lines = c_lines(
            straight.statements(process),
            precision,
            lambda load: ([], f"given[{WARP * (4 * load.source + load.component)}]"),
            lambda _, value: [f"values[event] = {value};"],
        )
        return filled("straight.c", body="\n".join(_indented(lines)))
    plan, entries = plan_of(process, precision, shape), 0
    steps: list[str] = []
    for batches in plan.steps:
        step = _Step(plan, batches)
        steps += _indented(step.lines(entries, precision), 2)
        entries += step.entries
    return filled(
        "steps.c",
        steps="\n".join(steps),
        events=shape.events,
        width=16 // BYTES[precision],
        pair_bytes=2 * BYTES[precision],
        scratch_bytes=scratch_bytes(process, precision, shape),
        scale=c_operand(straight.to_outgoing(2), precision),
        momenta_at=plan.addresses[plan.momentum],
        momenta_stride=plan.shelves[plan.momentum].stride,
        chosen=process.gluons - shape.held,
        rounds=2 ** (process.gluons - shape.held),
        choices_at=plan.addresses[plan.choice] if plan.choice else 0,
        totals_at=plan.addresses[plan.total],
    )
