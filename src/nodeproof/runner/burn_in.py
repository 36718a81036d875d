"""A burn-in: the short checks once, then cycles of the others until its time is up."""

import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nodeproof.checks.registry import CHECKS, level_stage
from nodeproof.model.hardware import DeviceInfo
from nodeproof.model.levels import Level
from nodeproof.model.messages import Stage
from nodeproof.model.report import Result
from nodeproof.runner.options import Options

_CYCLE_S = 1200
_MOST_CYCLES = 24
_SHORTEST_TWO_CYCLES_S = 120


class InCycle(NamedTuple):
    stage: Stage
    cycle: int


def cycles_in(duration_s: float) -> int:
    return min(
        _MOST_CYCLES, max(1 + (duration_s >= _SHORTEST_TWO_CYCLES_S), round(duration_s / _CYCLE_S))
    )


def _with_part(part: str, names: Sequence[str]) -> list[str]:
    return [name for name in names if CHECKS[name].in_burn_in == part]


def stages(
    names: Sequence[str], level: Level, devices: Sequence[DeviceInfo], options: Options
) -> Iterator[Stage | InCycle]:
    """Each is planned when its turn comes, with the time that is then left."""
    assert level.duration_s
    deadline, cycles = time.monotonic() + level.duration_s, cycles_in(level.duration_s)
    for name in _with_part("once", names):
        yield level_stage(name, level, devices, options.seed)
    # The first take what they need, and the timed ones share the rest of a cycle.
    cycled = _with_part("each cycle", names) + _with_part("timed", names)
    for cycle in range(1, cycles + 1):
        if cycle > 1 and (options.stop.cause or time.monotonic() > deadline):
            return
        cycle_end = time.monotonic() + (deadline - time.monotonic()) / (cycles + 1 - cycle)
        for place, name in enumerate(cycled):
            seconds = max(1.0, (cycle_end - time.monotonic()) / (len(cycled) - place))
            seed = (options.seed + cycle - 1) % 2**64
            yield InCycle(level_stage(name, Level(level.name, seconds), devices, seed), cycle)


def is_superseded(old: Result, new: Sequence[Result]) -> bool:
    """A short check can leave much evidence. Of its judged passes, only the latest is kept."""
    is_short = old.check in CHECKS and CHECKS[old.check].in_burn_in != "timed"
    is_repeated = any(
        (one.check, one.device) == (old.check, old.device) and one.finished for one in new
    )
    return bool(old.cycle) and is_short and old.status == "pass" and is_repeated
