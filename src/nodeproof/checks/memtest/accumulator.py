"""Adds sweeps up into a result whose size does not grow with the run's length or its faults."""

from collections import defaultdict
from collections.abc import Mapping

from nodeproof.checks.memtest.catalogue import TESTS
from nodeproof.checks.memtest.log import Outcome, Record
from nodeproof.checks.memtest.model import MAX_RECORDS, Area, MemtestEvidence, Mismatch, TestRecord
from nodeproof.model.report import Measurement, Params
from nodeproof.model.series import BoundedSeries

_MAX_AREAS = 64
_MAX_SAMPLES = 64


def mismatch_of(
    record: Record, test: int, pass_number: int, sweep: int, planted: Mapping[int, int]
) -> Mismatch:
    flips = record.expected ^ record.actual
    return Mismatch(
        test=test,
        pass_number=pass_number,
        sweep=sweep,
        offset=record.offset,
        expected=f"{record.expected:#018x}",
        actual=f"{record.actual:#018x}",
        reread=f"{record.reread:#018x}",
        flipped_bits=[bit for bit in range(64) if flips >> bit & 1],
        planted=record.offset in planted and flips == 1 << planted[record.offset],
    )


def _timings() -> BoundedSeries[tuple[int, float]]:
    """One test's bytes and seconds, a sample a pass."""
    return BoundedSeries(_MAX_SAMPLES, lambda one, other: (one[0] + other[0], one[1] + other[1]))


class Accumulator:
    def __init__(self, evidence: MemtestEvidence) -> None:
        self.evidence = evidence
        self._tests: dict[int, TestRecord] = {}
        self._timings: dict[int, BoundedSeries[tuple[int, float]]] = defaultdict(_timings)
        self._areas: dict[int, Area] = {}

    def record_of(self, test: int) -> TestRecord:
        if test not in self._tests:
            self._tests[test] = TestRecord(test=test, name=TESTS[test].name)
            self.evidence.tests = [record for _, record in sorted(self._tests.items())]
        return self._tests[test]

    def add(
        self,
        outcome: Outcome,
        test: int,
        pass_number: int,
        sweep: int,
        planted: Mapping[int, int] = {},
    ) -> list[Mismatch]:
        """Returns the sweep's records. `planted` is the bit flipped before it, by offset."""
        evidence, record = self.evidence, self.record_of(test)
        evidence.planted += len(planted)
        record.words_due += outcome.words_due
        record.words_verified += outcome.words_verified
        if not outcome.mismatches:
            return []
        record.mismatches += outcome.mismatches
        found = [mismatch_of(one, test, pass_number, sweep, planted) for one in outcome.records]
        evidence.records = [*evidence.records, *found][:MAX_RECORDS]
        for bit, count in enumerate(outcome.bit_flips):
            evidence.bit_flips[bit] += count
        for area in outcome.areas:
            self._add_area(area)
        evidence.areas = [area for _, area in sorted(self._areas.items())]
        return found

    def add_timing(self, test: int, pass_number: int, outcome: Outcome, is_valid: bool) -> None:
        timing = (outcome.bytes_moved, outcome.seconds) if is_valid else (0, 0.0)
        self._timings[test].add(pass_number - 1, timing)

    def _add_area(self, new: Area) -> None:
        stripe = new.first_offset * _MAX_AREAS // self.evidence.region_bytes
        empty = Area(first_offset=new.first_offset, last_offset=new.last_offset, mismatches=0)
        area = self._areas.setdefault(stripe, empty)
        area.first_offset = min(area.first_offset, new.first_offset)
        area.last_offset = max(area.last_offset, new.last_offset)
        area.mismatches += new.mismatches

    def measurements(self) -> list[Measurement]:
        tested = self.evidence.region_bytes if self.evidence.covered else 0
        measurements = [Measurement(name="bytes_tested", value=tested, unit="B")]
        for record in self.evidence.tests:
            params: Params = {"test": record.test}
            wrong = record.mismatches
            count = Measurement(name="mismatches", value=wrong, unit="count", params=params)
            measurements.append(count)
            samples = self._timings[record.test].points
            if rates := [round(moved / seconds / 1e9, 6) for moved, seconds in samples if seconds]:
                is_dense = TESTS[record.test].dense
                measurements += [Measurement.timed("bandwidth", "GB/s", rates, params, is_dense)]
        return measurements
