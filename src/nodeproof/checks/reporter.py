"""How a job sends its results."""

import time
from collections.abc import Iterable

from msgspec import Struct

from nodeproof.model.messages import Job, Send, Update
from nodeproof.model.report import Measurement


class Reporter:
    def __init__(self, job: Job, send: Send) -> None:
        self._job, self._send = job, send
        self._started = self._updated = time.monotonic()

    @property
    def elapsed_s(self) -> float:
        return time.monotonic() - self._started

    @property
    def since_update_s(self) -> float:
        return time.monotonic() - self._updated

    def update(
        self,
        evidence: Struct,
        measurements: Iterable[Measurement] = (),
        *,
        subject: str = "",
        finished: bool = False,
    ) -> None:
        """Send evidence as soon as it is found: the fault behind it may end this process next."""
        self._updated = time.monotonic()
        result = self._job.result(subject, evidence=evidence, measurements=[*measurements])
        result.finished, result.duration_s = finished, round(self.elapsed_s, 3)
        self._send(Update(result))
