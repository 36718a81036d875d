"""One process's matrix element, compiled for one device."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nodeproof.checks.compute import simd as simd_levels
from nodeproof.checks.compute.kernels import layouts
from nodeproof.checks.compute.processes import HOST_COPIES, PROCESSES
from nodeproof.devices.protocol import Buffer, Device, Launch
from nodeproof.kernels.emit_reals import Precision
from nodeproof.system import memory

# So many events fill whole pages, at which a view may start.
_EVENTS_PER_PAGES = 256
_TYPES: dict[Precision, type[np.floating]] = {"double": np.float64, "float": np.float32}


@dataclass(frozen=True)
class Batch:
    """Events on the device, with room for their values."""

    events: int
    granules: int
    momenta: Buffer
    values: Buffer


class Evaluator:
    def __init__(
        self, device: Device, process: str, precision: Precision, simd: str | None = None
    ) -> None:
        self._device, self._type = device, _TYPES[precision]
        info, self._process = device.info, PROCESSES[process]
        if info.backend == "host":
            self.simd = simd or simd_levels.available()[-1]
            layout = layouts.for_cpu(self._process, precision, self.simd)
        else:
            self.simd = "gpu"
            layout = layouts.for_card(self._process, precision, info.scratch_bytes)
        self._kernel, self._lanes = device.build(layout.program)["evaluate"], layout.lanes
        # A granule is a vector of events, or those of a group of threads.
        if self.simd == "gpu":
            threads = self._kernel.threads
            self.granule = layout.events_per_group or -(-threads // layout.lanes) * layout.lanes
            self._items_per_granule = threads if layout.events_per_group else self.granule
        else:
            self.granule, self._items_per_granule = layout.lanes, 1
        self.compiler, self.queue = device.compiler(), device.queue()
        self._table = self._buffer_of(layout.table)
        # The seconds of all its launches.
        self.load_s = 0.0

    def _buffer_of(self, content: bytes) -> Buffer:
        buffer = self._device.allocate(len(content))
        self.queue.write(buffer, 0, content)
        return buffer

    def room_events(self) -> int:
        """The most that one batch can have, with the memory that is free now."""
        room_bytes = min(memory.available_bytes() // HOST_COPIES, self._device.free_bytes() // 2)
        return room_bytes // self._process.event_bytes

    def _laid_out(self, momenta: NDArray[np.floating]) -> bytes:
        """The first event also fills the last granule."""
        events, granules = len(momenta), -(-len(momenta) // self.granule)
        padded = np.empty((granules * self.granule, 4 * self._process.particles), self._type)
        padded[:events], padded[events:] = momenta.reshape(events, -1), momenta[0].ravel()
        return padded.reshape(-1, self._lanes, padded.shape[1]).swapaxes(1, 2).tobytes()

    def _batch(self, events: int, content: bytes) -> Batch:
        """If the content is too short for the events, the device repeats it."""
        granules, real_bytes = -(-events // self.granule), np.dtype(self._type).itemsize
        values = self._device.allocate(granules * self.granule * real_bytes)
        momenta = self._device.allocate(values.size_bytes * 4 * self._process.particles)
        self.queue.write(momenta, 0, content)
        filled = len(content)
        while size_bytes := min(filled, momenta.size_bytes - filled):
            target, source = (self._device.view(momenta, at, size_bytes) for at in (filled, 0))
            self.queue.copy(target, source, 0, size_bytes)
            self.queue.finish()
            filled += size_bytes
        return Batch(events, granules, momenta, values)

    def upload(self, momenta: NDArray[np.floating]) -> Batch:
        """One event or more, as (events, particles, 4)."""
        return self._batch(len(momenta), self._laid_out(momenta))

    def upload_repeated(self, momenta: NDArray[np.floating], events: int) -> Batch:
        """These events over and over. A card gets only the first few megabytes from the host."""
        period = len(momenta) * math.lcm(self.granule, _EVENTS_PER_PAGES)
        sent = min(events, period) if self.simd == "gpu" else events
        return self._batch(events, self._laid_out(np.resize(momenta, (sent, *momenta.shape[1:]))))

    def spoil(self, batch: Batch) -> None:
        """All bits set is a NaN."""
        self.queue.write(batch.values, 0, b"\xff" * batch.values.size_bytes)

    def launch(self, batch: Batch) -> Launch:
        items = batch.granules * self._items_per_granule
        return Launch(self._kernel, items, (batch.momenta, batch.values, self._table))

    def download(self, batch: Batch) -> NDArray[np.floating]:
        content = self.queue.read(batch.values, 0, batch.values.size_bytes)
        return np.frombuffer(content, self._type)[: batch.events]

    def release(self, batch: Batch) -> None:
        self._device.release(batch.momenta)
        self._device.release(batch.values)

    def close(self) -> None:
        self._device.release(self._table)
