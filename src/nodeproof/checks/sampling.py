"""The one rule for how many samples a timing gets."""

import math
import time
from collections.abc import Callable
from typing import NamedTuple, TypeVar

Timing = TypeVar("Timing")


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
        deadline = time.monotonic() + self.budget_s
        while len(samples) < (self.most if time.monotonic() < deadline else self.least):
            samples.append(measure(len(samples)))
        return samples
