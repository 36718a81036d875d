"""What multiplies the matrices, and our own tiled kernels.

Inputs are made on the spot, so they are simply taken to lie as a kernel likes them, and nothing is
packed. With tiles of R rows by C columns, A lies as [side / R][depth][R], B as
[side / C][depth][C], and the product as [side / C][side / R][R][C].
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, Protocol

from nodeproof.checks.burn.model import Engine, Precision
from nodeproof.devices.protocol import Buffer, Device, Launch, Queue
from nodeproof.kernels import emit_reals
from nodeproof.kernels.emit_llvm import load_arguments
from nodeproof.kernels.program import Program, template
from nodeproof.model.errors import DeviceError

GPU_SIDES = (256, 512, 1024, 2048, 4096, 8192)
# Panels of this depth stay in a core's second-level cache.
_CPU_DEPTH = 768
# Those that multiply.c can share a tile among.
_GROUP_THREADS = (16, 32, 64, 128, 256)
_source = partial(template, "nodeproof.checks.burn.kernels")


class Shape(NamedTuple):
    side: int
    depth: int

    @property
    def flops(self) -> int:
        return 2 * self.side**2 * self.depth


class Multiplier(Protocol):
    engine: Engine
    # The rows and columns of a tile.
    tile: tuple[int, int]
    # Those that it can run, smallest first.
    shapes: Sequence[Shape]

    def multiply(self, outputs: Sequence[Buffer], a: Buffer, b: Buffer, shape: Shape) -> None:
        """Queues the same product once for each output."""


def _llvm(vector: emit_reals.Vector, rows: int) -> str:
    real, fmuladd = vector.precision, vector.intrinsic("fmuladd")
    sums, products, stores = [], [], []
    for row in range(rows):
        products += [
            f"%a.at{row} = getelementptr {real}, ptr %a.at, i64 {row}",
            f"%a.one{row} = load {real}, ptr %a.at{row}",
            f"%a.first{row} = insertelement {vector} poison, {real} %a.one{row}, i32 0",
            f"%a{row} = shufflevector {vector} %a.first{row}, {vector} poison,"
            f" <{vector.lanes} x i32> zeroinitializer",
        ]
        for half in range(2):
            cell = f"{row}.{half}"
            sums += [f"%sum{cell} = phi {vector} [zeroinitializer, %tile], [%new{cell}, %step]"]
            operands = f"{vector} %a{row}, {vector} %b{half}, {vector} %sum{cell}"
            products += [f"%new{cell} = call {vector} {fmuladd}({operands})"]
            stores += [
                f"%c.at{cell} = getelementptr {vector}, ptr %c.at, i64 {2 * row + half}",
                f"store {vector} %new{cell}, ptr %c.at{cell}",
            ]
    blocks = {"sums": sums, "products": products, "stores": stores}
    return _source(
        "multiply.ll",
        load_arguments=load_arguments("c a b", "side depth"),
        rows=rows,
        real=real,
        vector=vector,
        **{name: "\n".join(f"  {line}" for line in lines) for name, lines in blocks.items()},
    )


def _cpu_tile(real: emit_reals.Precision) -> tuple[emit_reals.Vector, int]:
    """The widest vector, and as many rows as leave a few registers over."""
    from nodeproof.kernels.jit import this_cpu

    features = this_cpu().features.split(",")
    size_bytes = 64 if "+avx512f" in features else 32 if "+avx" in features else 16
    rows = 12 if size_bytes == 64 or not this_cpu().triple.startswith("x86") else 6
    return emit_reals.Vector(real, size_bytes // emit_reals.BYTES[real]), rows


def program_for(real: emit_reals.Precision) -> Program:
    c = partial(_source, "multiply.c", real=real, groups=2 if real == "float" else 1)
    return Program(("multiply",), c, lambda: _llvm(*_cpu_tile(real)), items_per_call=4)


class OwnKernel:
    engine: Engine = "own"

    def __init__(self, device: Device, queue: Queue, precision: Precision) -> None:
        real: emit_reals.Precision = "double" if precision == "fp64" else "float"
        self._queue, self._kernel = queue, device.build(program_for(real))["multiply"]
        self.shapes: Sequence[Shape] = [Shape(side, side) for side in GPU_SIDES]
        self.tile = (self._kernel.threads // 2, 128)
        if device.info.backend == "host":
            vector, rows = _cpu_tile(real)
            self.tile = (rows, 2 * vector.lanes)
            # Enough tiles that every core has a few milliseconds' work.
            largest = math.ceil(math.sqrt(device.info.cores) / 2)
            self.shapes = [Shape(_CPU_DEPTH * n, _CPU_DEPTH) for n in sorted({1, largest})]
        elif (threads := self._kernel.threads) not in _GROUP_THREADS:
            raise DeviceError(f"our matrix product cannot run in groups of {threads} threads")

    def multiply(self, outputs: Sequence[Buffer], a: Buffer, b: Buffer, shape: Shape) -> None:
        items = shape.side**2 // math.prod(self.tile) * self._kernel.threads
        self._queue.launch([Launch(self._kernel, items, (c, a, b, *shape)) for c in outputs])
