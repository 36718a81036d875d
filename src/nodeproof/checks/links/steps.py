"""Setting many devices up at once, so that a hang or a crash still names the right one."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import NamedTuple

Announce = Callable[[str, Sequence[str]], None]

# The parent bars the ends of a lost step that has one or two, so a joint step must have more.
_FEWEST_AT_ONCE = 3
_MOST_THREADS = 16


class Step(NamedTuple):
    name: str
    # The device comes first.
    ends: tuple[str, ...]
    work: Callable[[], None]


def in_turn(steps: Sequence[Step], announce: Announce) -> None:
    for step in steps:
        announce(step.name, step.ends)
        step.work()


def at_once(name: str, steps: Sequence[Step], announce: Announce, beat: Callable[[], None]) -> None:
    """A step is announced by itself if it fails, or when it is the last that still runs.

    Any other loss names them all, and the fresh worker must take them in turn to find the cause.
    """
    if len(steps) < _FEWEST_AT_ONCE:
        in_turn(steps, announce)
        return
    announce(name, [step.ends[0] for step in steps])
    pool = ThreadPoolExecutor(_MOST_THREADS)
    running = {pool.submit(step.work): step for step in steps}
    try:
        for future in as_completed(list(running)):
            step = running.pop(future)
            if error := future.exception():
                announce(step.name, step.ends)
                raise error
            if len(running) == 1:
                (last,) = running.values()
                announce(last.name, last.ends)
            beat()
    finally:
        # After one step's error, another may never end.
        pool.shutdown(wait=False, cancel_futures=True)
