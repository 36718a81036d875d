"""Readers of the data that we may not ship."""

import json

import numpy as np
import pytest

from support.paths import PEER_DATA


def peer_events(name):
    """madgraph4gpu's own momenta and values. Their licence keeps them out of this repository."""
    for file in (PEER_DATA / f"{name}.json", PEER_DATA / "matrix-elements" / f"{name}.json"):
        if file.exists():
            stored = json.loads(file.read_text())
            return np.array(stored["momenta"]), np.array(stored["values"])
    return pytest.skip(f"there is no {name}.json in {PEER_DATA}; set NODEPROOF_TEST_DATA")
