"""A series whose size does not grow with a run's length."""

from collections.abc import Callable
from typing import Generic, TypeVar

Point = TypeVar("Point")


class BoundedSeries(Generic[Point]):
    """When it is full, neighbouring points merge, and each then stands for twice as many steps."""

    def __init__(self, most_points: int, merge: Callable[[Point, Point], Point]) -> None:
        self.points: list[Point] = []
        self._most_points, self._merge, self._steps_per_point = most_points, merge, 1

    def add(self, step: int, point: Point) -> None:
        """Steps count up from 0. One step may add several times."""
        if step == self._most_points * self._steps_per_point:
            self.points = list(map(self._merge, self.points[::2], self.points[1::2]))
            self._steps_per_point *= 2
        if step // self._steps_per_point < len(self.points):
            point = self._merge(self.points.pop(), point)
        self.points.append(point)
