"""Fresh events with known values, and the comparison of every result with them.

A batch repeats one small set of events. One result for each is compared with the reference, and
all the others with that one, bit for bit. The kernels have no branch on data, so repeats cost what
new events would.
"""

import hashlib
import pickle
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nodeproof.checks.compute import rambo, reference
from nodeproof.checks.compute.golden import Golden
from nodeproof.checks.compute.model import Accuracy, Divergence, Run
from nodeproof.checks.compute.processes import PROCESSES
from nodeproof.checks.compute.rambo import Array
from nodeproof.kernels import run_store
from nodeproof.model.seeds import key_for

Values = NDArray[Any]

# A prime, so that an event's repeats fall on different lanes and threads.
DISTINCT_EVENTS = 257
# JSON has no infinity.
_HUGE_ERROR = 1e300


def digest(array: Values) -> str:
    return hashlib.sha256(array.tobytes()).hexdigest()[:16]


@dataclass(frozen=True)
class Known:
    momenta: Array
    values: Array

    def shifted(self, shift: int) -> Array:
        """Place `i` holds event `i + shift`, counted round and round."""
        return np.roll(self.momenta, -shift, axis=0)


def _reference(name: str, seed: int) -> Known | None:
    process, golden = PROCESSES[name], Golden(name)
    random = np.random.default_rng(key_for(seed, "compute", name))
    momenta = rambo.tame_events(process, DISTINCT_EVENTS, random)
    values = reference.matrix_elements(process, np.concatenate([momenta, golden.momenta]))
    if not golden.matches(values[DISTINCT_EVENTS:], "double"):
        return None
    return Known(momenta, values[:DISTINCT_EVENTS])


@cache
def known_events(name: str, seed: int) -> Known | None:
    """The same in every worker of a run. None if the reference misses its golden values."""
    shared = run_store.once(f"events {name} {seed}", lambda: pickle.dumps(_reference(name, seed)))
    known: Known | None = pickle.loads(shared)
    return known


def accuracy(values: Values, expected: Array) -> Accuracy:
    finite = np.isfinite(values)
    with np.errstate(all="ignore"):
        errors = np.sort(np.fmin(abs(values[finite] / expected[finite] - 1), _HUGE_ERROR))

    def quantile(share: float) -> float:
        return float(errors[round(share * (len(errors) - 1))]) if len(errors) else 0.0

    return Accuracy(
        events=len(values),
        not_finite=len(values) - len(errors),
        median=quantile(0.5),
        percentile_95=quantile(0.95),
        worst=quantile(1),
    )


def _bits(values: Values) -> Values:
    return values.view(f"u{values.itemsize}")


class Tally:
    """Compares all that one core or device computes with its usual result for each event."""

    def __init__(self, known: Known, *outputs: tuple[Values, int]) -> None:
        """Each output comes with its shift. Of three, one that slipped is outvoted."""
        self._known = known
        votes = [np.roll(_bits(values[:DISTINCT_EVENTS]), shift) for values, shift in outputs]
        self._usual = np.sort(votes, axis=0)[len(votes) // 2].view(outputs[0][0].dtype)
        self._compared = self._slips = 0
        self._first_slip: Divergence | None = None
        for output in outputs:
            self.add(*output)

    def add(self, values: Values, shift: int = 0) -> None:
        once = np.roll(_bits(self._usual), -shift)
        rows, rest = np.split(_bits(values), [len(values) // len(once) * len(once)])
        differs = np.append(rows.reshape(-1, len(once)) != once, rest != once[: len(rest)])
        self._compared += len(values)
        self._slips += int(np.count_nonzero(differs))
        if self._slips and not self._first_slip:
            place, form = int(differs.argmax()), f"#0{2 + 2 * values.itemsize}x"
            self._first_slip = Divergence(
                event=(place + shift) % DISTINCT_EVENTS,
                expected=format(int(once[place % len(once)]), form),
                actual=format(int(_bits(values)[place]), form),
            )

    def run(self, core: int | None = None) -> Run:
        return Run(
            core=core,
            digest=digest(self._usual),
            accuracy=accuracy(self._usual, self._known.values),
            compared=self._compared,
            slips=self._slips,
            first_slip=self._first_slip,
        )
