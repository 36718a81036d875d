"""One precision's matrices on a device, and the products that are run on them over and over."""

import math
import time
from collections.abc import Callable, Sequence
from itertools import cycle
from typing import NamedTuple

from nodeproof.checks.burn import proof
from nodeproof.checks.burn.engines import Multiplier, Shape
from nodeproof.checks.burn.formats import FORMATS
from nodeproof.checks.burn.model import Data, Precision
from nodeproof.checks.burn.verifier import COPIES, Verifier
from nodeproof.devices.protocol import Buffer, Device, Queue
from nodeproof.model.errors import OutOfMemoryError
from nodeproof.model.quantities import MIB, format_size
from nodeproof.model.seeds import key_for
from nodeproof.system import memory

# A display's watchdog, and a CPU's share of the time, want short products.
_LONGEST_PRODUCT_S, _LONGEST_SHORT_PRODUCT_S = 0.5, 0.03
_SHARED_GROUPS = 2
# Of the host's memory, for the proof.
_SPARE_BYTES = 32 * MIB


class Matrices(NamedTuple):
    a: Buffer
    b: Buffer
    golden: Buffer


class Group(NamedTuple):
    """Outputs that lie end to end, and are compared in one pass."""

    whole: Buffer
    outputs: list[Buffer]


class Mismatches(NamedTuple):
    wrong: int
    product: int
    row: int
    column: int


class GemmLoad:
    def __init__(
        self,
        device: Device,
        queue: Queue,
        verifier: Verifier,
        multiplier: Multiplier,
        precision: Precision,
        seed: int,
    ) -> None:
        self._device, self._queue = device, queue
        self._verifier, self._multiplier = verifier, multiplier
        self._formats, self._seed = FORMATS[precision], key_for(seed, precision)
        self._owned: list[Buffer] = []
        self.products = self.output_bytes = 0
        self.shape, self.product_s = self._largest_shape()

    def _allocate(self, size_bytes: int) -> Buffer:
        needed = size_bytes + _SPARE_BYTES
        if self._device.info.shares_host_memory and needed > (free := memory.available_bytes()):
            raise OutOfMemoryError(
                f"the burn needs {format_size(needed)} more, and {format_size(free)} is free",
                cure="Stop the other processes that hold this memory, or raise the job's limit.",
            )
        self._owned.append(self._device.allocate(size_bytes))
        # As a view, host memory is worked on by every core, and not only by its own node's.
        return self._device.view(self._owned[-1], 0, size_bytes)

    def release(self) -> None:
        self._queue.finish()
        while self._owned:
            self._device.release(self._owned.pop())

    def _room_bytes(self) -> int:
        info, free = self._device.info, self._device.free_bytes()
        return (
            min(free, memory.available_bytes()) // 8 if info.shares_host_memory else int(0.9 * free)
        )

    def _matrices(self, shape: Shape, data: Data) -> Matrices:
        inputs, output = self._formats
        a, b = (self._allocate(shape.side * shape.depth * inputs.size_bytes) for _ in range(2))
        golden = self._allocate(shape.side**2 * output.size_bytes)
        for name, matrix in (("a", a), ("b", b)):
            self._verifier.fill(matrix, key_for(self._seed, data, name), *inputs.pattern(data))
        self._verifier.spoil(golden)
        self._multiplier.multiply([golden], a, b, shape)
        return Matrices(a, b, golden)

    def _seconds(self, matrices: Matrices, shape: Shape) -> float:
        self._queue.finish()
        started = time.perf_counter()
        self._multiplier.multiply([matrices.golden], matrices.a, matrices.b, shape)
        self._queue.finish()
        return time.perf_counter() - started

    def _largest_shape(self) -> tuple[Shape, float]:
        """Grows while a product stays short and the matrices fit. Gives a product's seconds too."""
        info, shapes = self._device.info, self._multiplier.shapes
        brief = info.watchdog or not (info.is_gpu or info.backend == "host")
        longest_s = _LONGEST_SHORT_PRODUCT_S if brief else _LONGEST_PRODUCT_S
        for shape, larger in zip(shapes, (*shapes[1:], None), strict=True):
            growing_s = longest_s * shape.flops / larger.flops if larger else math.inf
            matrices = self._matrices(shape, "exact")
            seconds = self._seconds(matrices, shape)
            if seconds > growing_s:  # One pause of a busy host must not lighten the whole burn.
                seconds = min(seconds, self._seconds(matrices, shape))
            self.release()
            if larger is None or seconds > growing_s:
                break
            matrix_bytes = larger.side**2 * self._formats[1].size_bytes
            if (6 + COPIES) * matrix_bytes > self._room_bytes():
                break
            if info.backend != "host" and COPIES * matrix_bytes > (info.max_buffer_bytes or 2**63):
                break
        return shape, seconds

    def _groups(self, matrix_bytes: int, beat: Callable[[], None]) -> list[Group]:
        """Outputs rotate through most of a card's memory, so that all of it gets hot."""
        count = max(1, self._room_bytes() // (COPIES * matrix_bytes))
        if self._device.info.shares_host_memory:
            count = min(count, _SHARED_GROUPS)
        groups: list[Group] = []
        for _ in range(count):
            try:
                whole = self._allocate(COPIES * matrix_bytes)
            except OutOfMemoryError:
                if not groups:
                    raise
                break
            self._verifier.spoil(whole)
            starts = range(0, whole.size_bytes, matrix_bytes)
            outputs = [self._device.view(self._owned[-1], at, matrix_bytes) for at in starts]
            groups.append(Group(whole, outputs))
            beat()
        return groups

    def prepare(self, data: Sequence[Data], beat: Callable[[], None]) -> None:
        """Makes the first products, which all later ones must equal."""
        self._sets = {kind: self._matrices(self.shape, kind) for kind in data}
        groups = self._groups(next(iter(self._sets.values())).golden.size_bytes, beat)
        self.output_bytes = sum(group.whole.size_bytes for group in groups)
        self._turns = zip(cycle(self._sets.values()), cycle(groups))
        self._queue.finish()

    def prove(self, queue: Queue) -> bool | None:
        """Whether the first exact product is right, if there is one. It only reads the matrices."""
        if "exact" not in self._sets:
            return None
        layout = (self._formats, self.shape, self._multiplier.tile)
        return proof.is_product(queue, self._sets["exact"], *layout, self._seed)

    def _place(self, element: int) -> tuple[int, int]:
        rows, columns = self._multiplier.tile
        tile, within = divmod(element, rows * columns)
        across, down = divmod(tile, self.shape.side // rows)
        return down * rows + within // columns, across * columns + within % columns

    def run(self, groups: int) -> list[Mismatches]:
        """Runs and compares this many groups of products."""
        start = self._queue.mark(wakes=False)
        for _ in range(groups):
            (a, b, golden), group = next(self._turns)
            self._multiplier.multiply(group.outputs, a, b, self.shape)
            self._verifier.compare(group.whole, golden, self._formats[1])
        self._queue.seconds_between([start, self._queue.mark()])
        mismatches = []
        for verdict in self._verifier.verdicts():
            copy, element = divmod(verdict.first, self.shape.side**2)
            if verdict.wrong:
                product = self.products + copy + 1
                mismatches.append(Mismatches(verdict.wrong, product, *self._place(element)))
            self.products += COPIES
        return mismatches
