"""Flips bits of real memory on purpose, between two sweeps, by plain copies."""

import random
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import accumulate

from nodeproof.checks.memtest.sweeper import spans_of
from nodeproof.checks.memtest.sweeps import BLOCK_WORDS, Probes, Sweep, Visit
from nodeproof.devices.protocol import Buffer, Queue
from nodeproof.model.quantities import WORD_BYTES


class Sites:
    """The offsets of the 64-bit values that a sweep verifies, in order."""

    def __init__(self, sweep: Sweep, chunks: Sequence[Buffer]) -> None:
        step = sweep.steps[0]
        probes = step.part if isinstance(step, Visit) and isinstance(step.part, Probes) else None
        self._probes, self._spans = probes, spans_of(chunks)
        words = (probes.ranks(span).number if probes else span.words for span in self._spans)
        # The number of each chunk's first site, and then the count of them all.
        self.starts = [2 * start for start in accumulate(words, initial=0)]

    def __len__(self) -> int:
        return self.starts[-1]

    def __getitem__(self, number: int) -> int:
        chunk = bisect_right(self.starts, number) - 1
        word, half = divmod(number - self.starts[chunk], 2)
        if self._probes:
            block, probe = divmod(word, len(self._probes.offsets))
            word = block * BLOCK_WORDS + self._probes.offsets[probe]
        return (self._spans[chunk].start + word) * WORD_BYTES + 8 * half

    def edges(self) -> list[int]:
        """The first and last of each chunk."""
        numbers = {start + side for start in self.starts for side in (-1, 0)}
        return [self[number] for number in sorted(numbers) if 0 <= number < len(self)]

    def sample(self, count: int, draw: random.Random) -> list[int]:
        return [self[number] for number in draw.sample(range(len(self)), min(count, len(self)))]


def flip(
    queue: Queue, chunks: Sequence[Buffer], offsets: Iterable[int], draw: random.Random
) -> dict[int, int]:
    """Flips one bit of the value at each offset, and says which."""
    starts = list(accumulate((chunk.size_bytes for chunk in chunks), initial=0))
    bits = {offset: draw.randrange(64) for offset in offsets}
    for offset, bit in bits.items():
        number = bisect_right(starts, offset) - 1
        place = offset - starts[number] + bit // 8
        (byte,) = queue.read(chunks[number], place, 1)
        queue.write(chunks[number], place, bytes([byte ^ 1 << bit % 8]))
    return bits
