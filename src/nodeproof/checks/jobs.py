"""What every job does alike: how it samples a timing, and how it sends its results."""

import math
from collections.abc import Callable, Iterable
from itertools import count
from typing import NamedTuple, TypeVar

from msgspec import Struct

from nodeproof.model.messages import Job, Send, Update
from nodeproof.model.report import Measurement
from nodeproof.system import clock


class Reporter:
    def __init__(self, job: Job, send: Send) -> None:
        self._job, self._send = job, send
        self._started = self._updated = clock.now()
        self._paused_before_s = clock.paused_s()
        # The job adds to it.
        self.load_s = 0.0

    @property
    def elapsed_s(self) -> float:
        return clock.now() - self._started

    @property
    def since_update_s(self) -> float:
        return clock.now() - self._updated

    def update(
        self,
        evidence: Struct,
        measurements: Iterable[Measurement] = (),
        *,
        subject: str = "",
        finished: bool = False,
    ) -> None:
        """Send evidence as soon as it is found: the fault behind it may end this process next."""
        self._updated = clock.now()
        result = self._job.result(subject, evidence=evidence, measurements=[*measurements])
        result.finished, result.duration_s = finished, round(self.elapsed_s, 3)
        result.paused_s = round(clock.paused_s() - self._paused_before_s, 3)
        result.load_s = round(self.load_s, 4)
        self._send(Update(result))


Timing = TypeVar("Timing")
_MOST_RETAKEN = 10


class Sampler(NamedTuple):
    """Takes `least` samples however long they need, and up to `most` while the time lasts."""

    least: int
    most: int
    budget_s: float = math.inf

    def count(self, sample_s: float) -> int:
        """For ranks, which must all agree on the count before they begin."""
        return max(self.least, int(min(self.most, self.budget_s / sample_s)))

    def run(self, measure: Callable[[int], Timing]) -> list[Timing]:
        """`measure` gets a new number each time, from which it can make new data."""
        samples: list[Timing] = []
        deadline, numbers = clock.now() + self.budget_s, count()
        while len(samples) < (self.most if clock.now() < deadline else self.least):
            paused_s, number = clock.paused_s(), next(numbers)
            sample = measure(number)
            # Its data were checked, but its time holds a pause.
            if clock.paused_s() == paused_s or number - len(samples) >= _MOST_RETAKEN:
                samples.append(sample)
        return samples
