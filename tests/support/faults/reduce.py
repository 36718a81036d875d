"""Faults in the sums."""

from pathlib import Path

from support.planting import fault, wrap


@fault
def slow_first_sum(marker):
    """The first of all, in whichever worker, seems to take a million times as long."""

    @wrap("nodeproof.checks.reduce.job._measurements")
    def slowed(measurements, timing, *rest):
        if not Path(marker).exists():
            Path(marker).touch()
            timing = timing._replace(samples_s=[1e6 * one for one in timing.samples_s])
        return measurements(timing, *rest)
