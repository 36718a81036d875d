"""Running a batch against the clock, and finding the size of batch that keeps a device busy."""

from collections.abc import Callable
from dataclasses import replace

from nodeproof.checks.compute.evaluator import Batch, Evaluator
from nodeproof.checks.compute.verify import DISTINCT_EVENTS, Known, Values
from nodeproof.devices.protocol import Launch

# A short launch is mostly overhead, so it says little about a much longer one.
_MOST_GROWTH = 128
_CLOCK_TICK_S = 1e-9


def _launch(evaluator: Evaluator, batch: Batch) -> Launch:
    if evaluator.simd != "gpu":
        # Or only the threads of the batch's own NUMA node would work on it.
        batch = replace(batch, momenta=batch.momenta.at(0, batch.momenta.size_bytes))
    return evaluator.launch(batch)


def timed(evaluator: Evaluator, batch: Batch, repeats: int = 1) -> tuple[Values, float]:
    """The results, of which none can be left from earlier, and the seconds for one launch."""
    queue, launches = evaluator.queue, [_launch(evaluator, batch)] * repeats
    evaluator.spoil(batch)
    start = queue.mark()
    queue.launch(launches)
    (seconds,) = queue.seconds_between([start, queue.mark()])
    evaluator.load_s += seconds
    return evaluator.download(batch), max(seconds, _CLOCK_TICK_S) / repeats


def busy_batch(
    evaluator: Evaluator,
    known: Known,
    most_events: int,
    launch_s: float,
    check: Callable[[Values], None],
) -> tuple[Batch, float]:
    """A batch that takes about `launch_s`, or the largest allowed, and its seconds."""

    def whole(events: float) -> int:
        return -(-int(events) // evaluator.granule) * evaluator.granule

    events, most_events = whole(DISTINCT_EVENTS), min(most_events, evaluator.room_events() // 2)
    while True:
        batch = evaluator.upload_repeated(known.momenta, events)
        values, seconds = timed(evaluator, batch)
        check(values)
        if seconds < 4 * launch_s:  # The first launch pays for cold caches.
            values, again_s = timed(evaluator, batch)
            check(values)
            seconds = min(seconds, again_s)
        if seconds >= launch_s / 2 or events >= most_events:
            return batch, seconds
        evaluator.release(batch)
        events = whole(min(most_events, events * min(_MOST_GROWTH, launch_s / seconds)))
