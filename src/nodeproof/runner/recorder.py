"""Keeps a device's samples, in a record whose size does not grow with the run's length."""

from collections import Counter
from collections.abc import Callable
from operator import or_
from typing import Any

from nodeproof.model.telemetry import THROTTLE_BITS, Sample, Telemetry

MOST_POINTS = 512
# How two points become one.
_MERGERS: dict[str, Callable[[Any, Any], Any]] = {
    "at_s": max,
    "temperature_c": max,
    "power_w": max,
    "clock_mhz": min,
    "throttles": or_,
}


def _merged(name: str, one: Any, other: Any) -> Any:
    return other if one is None else one if other is None else _MERGERS[name](one, other)


class Recorder:
    def __init__(self) -> None:
        self.telemetry = Telemetry()
        self._samples, self._samples_a_point = 0, 1
        self._running: Counter[str] = Counter()

    def add(self, sample: Sample, at_s: float) -> None:
        telemetry = self.telemetry
        telemetry.power_limit_w = sample.power_limit_w or telemetry.power_limit_w
        self._running = Counter({reason: self._running[reason] + 1 for reason in sample.throttles})
        telemetry.longest_throttles = dict(self._running | Counter(telemetry.longest_throttles))
        point: dict[str, Any] = {
            "at_s": round(at_s, 1),
            "throttles": sum(map(THROTTLE_BITS.__getitem__, sample.throttles)),
        }
        is_full = self._samples == MOST_POINTS * self._samples_a_point
        self._samples_a_point *= 1 + is_full
        for name in _MERGERS:
            column, value = getattr(telemetry, name), point.get(name, getattr(sample, name, None))
            if is_full:
                column[:] = [
                    _merged(name, *pair) for pair in zip(column[::2], column[1::2], strict=True)
                ]
            column.append(
                _merged(name, column.pop(), value)
                if self._samples % self._samples_a_point
                else value
            )
        self._samples += 1
