"""Faults to plant in a real command and its workers, with a module for each area.

    def test_a_flipped_bit_fails(plant):
        code, report = report_of("memtest", env=plant(flip_bit_before_verify("host")))

A fault is a function marked `@fault`, whose arguments fit in JSON. It names what it replaces in
dotted form, through `wrap`, `assign` or `change` of `support.planting`.
"""

import json
import os

from support import planting


class Planter:
    """Makes environments that hold faults, and afterwards knows whether each took effect."""

    def __init__(self, log):
        self._log = log
        self._described = set()

    def __call__(self, *faults):
        described = json.dumps(faults, default=os.fspath)
        self._described.add(described)
        return {planting.FAULTS: described, planting.LOG: str(self._log)}

    def problems(self):
        notes = {"wanted": set(), "changed": set(), "started": set(), "broken": set()}
        for line in self._log.read_text().splitlines() if self._log.exists() else ():
            kind, _, text = line.partition(" ")
            notes[kind].add(text)
        return [
            *(f"cannot plant {text}" for text in notes["broken"]),
            *(f"no process imported {name}" for name in notes["wanted"] - notes["changed"]),
            *(f"no process was given {text}" for text in self._described - notes["started"]),
        ]
