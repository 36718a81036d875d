"""Wrong results where a careless tally would not look: in the last event, or a late round."""

import math
from contextlib import suppress
from itertools import count

import numpy as np
import pytest

from nodeproof.checks.compute import agreement
from nodeproof.checks.compute.evaluator import Evaluator
from nodeproof.checks.compute.verify import DISTINCT_EVENTS, Tally, known_events
from nodeproof.devices.host import HostDevice
from support.devices import find_device


@pytest.mark.parametrize("precision", ["double", "float"])
@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_one_event_that_is_steadily_not_finite_is_wrong(precision, value):
    known = known_events("eemumu", 1)
    values = known.values.astype(precision[0])
    assert Tally(known, (values, 0)).run().is_sound(precision)
    values[-1] = value
    run = Tally(known, (values, 0)).run()
    assert run.slips == 0 and not run.is_sound(precision)


def test_a_slip_in_a_late_round_is_counted(monkeypatch):
    download, rounds = Evaluator.download, count(1)

    def slipping(self, batch):
        values = download(self, batch).copy()
        values.view(np.uint64)[-1] ^= next(rounds) == 9
        return values

    monkeypatch.setattr(Evaluator, "download", slipping)
    device = HostDevice(find_device("host"))
    evaluator = Evaluator(device, "eemumu", "double", None)
    replica = agreement._Replica(evaluator, known_events("eemumu", 1), 2 * DISTINCT_EVENTS)
    # By count, not by the clock: a loaded machine may have time for only the first rounds.
    with suppress(StopIteration):
        replica.work(math.inf, beat=iter(range(9)).__next__)
    evaluator.close(), device.close()
    run = replica.tally.run()
    assert (run.slips, run.compared) == (1, replica.rounds * 2 * DISTINCT_EVENTS)
