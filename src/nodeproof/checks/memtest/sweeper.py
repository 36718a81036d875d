"""Runs sweeps over a region of a device's memory."""

from array import array
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate

from nodeproof.checks.memtest import programs
from nodeproof.checks.memtest.log import Outcome, log_bytes
from nodeproof.checks.memtest.sweeps import BLOCK_WORDS, Move, Probes, Span, Sweep, Visit
from nodeproof.devices.protocol import Buffer, Device, Kernel, Launch
from nodeproof.model.quantities import WORD_BYTES

# The log is read, and progress is told, after this many chunks on each NUMA node.
_BATCH_CHUNKS = 32
# A card idles from the end of one batch to the start of the next.
_CARD_BATCH_CHUNKS = 96


def spans_of(chunks: Sequence[Buffer]) -> list[Span]:
    """The region is its chunks end to end."""
    sizes = [chunk.size_bytes // WORD_BYTES for chunk in chunks]
    return [Span(*pair) for pair in zip(accumulate(sizes, initial=0), sizes, strict=False)]


class Sweeper:
    """Make it and load its kernels before claiming the region: both take device memory."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self.queue = device.queue()
        info = device.info
        chunks = _BATCH_CHUNKS if info.shares_host_memory else _CARD_BATCH_CHUNKS
        self._batch = chunks * max(1, len(info.numa_nodes))
        self._log = device.allocate(log_bytes(self._batch))
        self._probes = device.allocate(4 * BLOCK_WORDS)
        self._kernels: dict[programs.Family, dict[str, Kernel]] = {}

    def close(self) -> None:
        self.device.release(self._log)
        self.device.release(self._probes)

    def load(self, sweeps: Iterable[Sweep]) -> None:
        for step in (step for sweep in sweeps for step in sweep.steps):
            self._kernel(step)

    def _kernel(self, step: Visit | Move) -> Kernel:
        family = programs.family_of(step)
        if family not in self._kernels:
            self._kernels[family] = self.device.build(programs.program_for(family))
        return self._kernels[family][programs.kernel_of(step)]

    def _launch(self, step: Visit | Move, chunk: Buffer, span: Span, slot: int) -> Launch:
        if isinstance(step, Move):
            source, target = (0, span.half) if step.upward else (span.half, 0)
            arguments = (chunk, source, target, span.half, step.rotation)
            return Launch(self._kernel(step), span.half, arguments)
        ranks = step.part.ranks(span)
        probe_count = len(step.part.offsets) if isinstance(step.part, Probes) else 0
        where = (chunk, self._log, self._probes, probe_count, slot, span.start, *ranks)
        what = (step.key, step.expect or 0, step.write or 0)
        return Launch(self._kernel(step), ranks.number, (*where, *what))

    def _run_batch(
        self, step: Visit | Move, chunks: Sequence[Buffer], spans: Sequence[Span], outcome: Outcome
    ) -> None:
        verifies = isinstance(step, Visit) and step.expect is not None
        launches = [
            self._launch(step, chunk, span, slot)
            for slot, (chunk, span) in enumerate(zip(chunks, spans, strict=True))
        ]
        if verifies:
            self.queue.write(self._log, 0, bytes(log_bytes(len(chunks))))
        start = self.queue.mark()
        self.queue.launch([launch for launch in launches if launch.items])
        outcome.seconds += self.queue.seconds_between([start, self.queue.mark()])[0]
        words = sum(launch.items for launch in launches)
        outcome.bytes_moved += words * WORD_BYTES * step.accesses
        if verifies:
            outcome.words_due += words
            outcome.add_log(self.queue.read(self._log, 0, log_bytes(len(chunks))), spans)

    def run(
        self,
        sweep: Sweep,
        chunks: Sequence[Buffer],
        after_batch: Callable[[Outcome], None] = lambda outcome: None,
    ) -> Outcome:
        """Chunks go in one direction, so none is verified while it is still in the cache."""
        outcome, spans = Outcome(), spans_of(chunks)
        for step in sweep.steps:
            if isinstance(step, Visit) and isinstance(step.part, Probes):
                self.queue.write(self._probes, 0, array("I", step.part.offsets).tobytes())
            for first in range(0, len(chunks), self._batch):
                batch = slice(first, first + self._batch)
                self._run_batch(step, chunks[batch], spans[batch], outcome)
                after_batch(outcome)
        return outcome
