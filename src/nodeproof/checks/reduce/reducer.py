"""Runs one kernel over an array, and times it on the device."""

import random
import struct
from collections.abc import Sequence
from typing import NamedTuple

from nodeproof.checks.reduce import programs
from nodeproof.checks.reduce.array import Part
from nodeproof.checks.reduce.model import Dtype, KernelName
from nodeproof.devices.protocol import Device, Launch

MOST_RUNS = 32
_COUNTERS = struct.Struct("=2Q")
# As many groups of 256 threads as one core of a large GPU holds at once.
_GROUPS_PER_CORE = 8


class Batch(NamedTuple):
    seconds_per_run: float
    sums: list[int | float]


class Reducer:
    def __init__(self, device: Device, dtype: Dtype, name: KernelName, key: int) -> None:
        self._device, self._dtype, self._name = device, dtype, name
        program = programs.tuned(dtype) if name == "tuned" else programs.naive(dtype)
        self._kernel = device.build(program)[name]
        self._queue = device.queue()
        self._totals = device.allocate(MOST_RUNS * _COUNTERS.size)
        self._draw = random.Random(key)

    def _launch(self, part: Part, run: int) -> Launch:
        items, rounds = part.elements, 1
        if self._name == "tuned":
            words = -(-part.elements // programs.per_word(self._dtype))
            # One wave of groups if that can hold it all: a second, part empty, would cost as much.
            wave = _GROUPS_PER_CORE * max(1, self._device.info.cores)
            rounds = min(max(1, -(-self._kernel.groups(words) // wave)), programs.MOST_ROUNDS)
            items = -(-words // rounds)
        arguments = (part.buffer, self._totals, run, part.elements, rounds)
        return Launch(self._kernel, max(1, items), arguments)

    def warm_up(self, parts: Sequence[Part]) -> None:
        """A driver may load or compile a kernel at its first launch. This one reads no element."""
        self._queue.launch([self._launch(parts[0]._replace(elements=0), 0)])
        self._queue.finish()

    def run(self, parts: Sequence[Part], runs: int) -> Batch:
        """Each run adds to counters of its own that start as noise, so no old sum can pass."""
        queue = self._queue
        before = self._draw.randbytes(runs * _COUNTERS.size)
        queue.write(self._totals, 0, before)
        launches = [[self._launch(part, run) for part in parts] for run in range(runs)]
        gate = queue.hold()
        try:
            marks = [queue.mark(wakes=False)]
            for one_run in launches:
                queue.launch(one_run)
            marks.append(queue.mark(wakes=False))
        finally:
            gate.open()
        queue.finish()
        (seconds,) = queue.seconds_between(marks)
        after = queue.read(self._totals, 0, len(before))
        pairs = zip(_COUNTERS.iter_unpack(before), _COUNTERS.iter_unpack(after), strict=True)
        added = ((new[0] - old[0], new[1] - old[1]) for old, new in pairs)
        sums = [programs.sum_of(self._dtype, coarse, fine) for coarse, fine in added]
        return Batch(seconds / runs, sums)

    def close(self) -> None:
        self._device.release(self._totals)
