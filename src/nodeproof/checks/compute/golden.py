"""Stored events and their values, which prove the reference itself on the machine at hand.

The momenta are stored too, since numpy's random streams may change between releases.
"""

from importlib.resources import files

import msgspec
import numpy as np

from nodeproof.checks.compute.model import Precision
from nodeproof.checks.compute.rambo import Array

_TOLERANCES: dict[Precision, float] = {"double": 1e-9, "float": 1e-2}


class Golden:
    def __init__(self, process: str) -> None:
        text = files("nodeproof.checks.compute").joinpath("golden.json").read_bytes()
        stored = msgspec.json.decode(text)[process]
        self.momenta: Array = np.array(stored["momenta"])
        self.values: Array = np.array(stored["values"])

    def matches(self, values: Array, precision: Precision) -> bool:
        return np.allclose(values, self.values, rtol=_TOLERANCES[precision], atol=0)
