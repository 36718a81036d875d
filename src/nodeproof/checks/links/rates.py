"""Rates from time stamps. Flows are added up only over the time in which all of them ran."""

from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

# Of the shortest flow's time. A briefer overlap shows no more than that one began as another ended.
_LEAST_OVERLAP = 0.25
# No clock ticks faster. It keeps a copy that took no time from dividing by zero.
_TICK_S = 1e-9


class Rates(NamedTuple):
    """In GB/s."""

    shares: list[float]
    overall: float
    overlapped: bool

    @property
    def total(self) -> float:
        return sum(self.shares)


def _copies_done(times: Sequence[float], moment: float) -> float:
    """A copy in flight counts in proportion."""
    done = bisect_right(times, moment) - 1
    if done == len(times) - 1:
        return done
    return done + (moment - times[done]) / (times[done + 1] - times[done])


def rates_of(flows: Sequence[Sequence[float]], size_bytes: int) -> Rates:
    """Each flow is the time at which its first copy began, then those at which each one ended."""
    starts, ends = [times[0] for times in flows], [times[-1] for times in flows]
    gigabytes = size_bytes / 1e9
    whole_s = max(max(ends) - min(starts), _TICK_S)
    spread_out = [(len(times) - 1) * gigabytes / whole_s for times in flows]
    first, last = max(starts), min(ends)
    shortest_s = min(times[-1] - times[0] for times in flows)
    if last - first > _LEAST_OVERLAP * shortest_s:
        copies = [_copies_done(times, last) - _copies_done(times, first) for times in flows]
        # A flow that only waited for its turn has a part of one long copy to show.
        if min(copies) >= 1:
            return Rates([n * gigabytes / (last - first) for n in copies], sum(spread_out), True)
    return Rates(spread_out, sum(spread_out), overlapped=len(flows) == 1)
