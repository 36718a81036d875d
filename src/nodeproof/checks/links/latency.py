"""How long one thread waits for a read of another memory."""

import struct

from nodeproof.checks.links import programs
from nodeproof.checks.links.bandwidth import WrongDataError
from nodeproof.checks.links.batch import Fault
from nodeproof.checks.links.fabric import Fabric
from nodeproof.checks.links.scenarios import Route
from nodeproof.devices.protocol import Launch
from nodeproof.model.quantities import MIB
from nodeproof.model.wrong_data import WrongData

_GPU_BYTES = 2 * MIB
_GPU_STEPS, _CPU_STEPS = 4096, 16384


def latency_us(fabric: Fabric, route: Route, key: int) -> float:
    """No line is read twice, so no cache on the reader's side can answer."""
    end, reader = fabric.ends_of(route)[0], fabric.worker(route)
    info = reader.device.info
    wanted_bytes = _GPU_BYTES if info.is_gpu else max(4 * info.cache_bytes, _GPU_BYTES)
    lines = 1 << (min(wanted_bytes, end.memory.size_bytes) // programs.LINE_BYTES).bit_length() - 1
    steps = min(lines, _GPU_STEPS if info.is_gpu else _CPU_STEPS)
    part = end.part(0, lines * programs.LINE_BYTES)
    part.owner.cycles.fill(part.own, key)
    part.owner.cycles.queue.finish()

    (kernel, total), queue = reader.chase, reader.queue(0)

    def walk(count: int) -> None:
        queue.launch([Launch(kernel, 1, (part.shared, total, lines - 1, count))])

    walk(1)
    queue.finish()
    gate = queue.hold()
    start = queue.mark(wakes=False)
    walk(steps)
    marks = [start, queue.mark(wakes=False)]
    gate.open()
    queue.finish()
    (seconds,) = queue.seconds_between(marks)
    if struct.unpack("=Q", queue.read(total, 0, 8))[0] != programs.sum_of_walk(key, lines, steps):
        # A wrong sum shows that some read was wrong, and not which.
        found = WrongData(words=steps, wrong=1, untouched=0, zero=0, first_offset=None)
        intact = part.owner.cycles.check(part.own, key, key) is None
        raise WrongDataError([Fault(route, found, intact)])
    return round(1e6 * seconds / steps, 6)
