"""The log in device memory, where kernels count what they verify and record what is wrong.

It holds a count of claimed records, the records, and a tally for each chunk of a batch. A chunk is
small enough for 32-bit counters, which every device can add atomically; sums are made here.
"""

import struct
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from nodeproof.checks.memtest.model import MAX_RECORDS, Area
from nodeproof.checks.memtest.sweeps import Span

_RECORD = struct.Struct("=4Q")
_TALLY = struct.Struct("=68I")
# In 64-bit values from the start of the log.
_RECORDS_AT = 1
_TALLIES_AT = _RECORDS_AT + 4 * MAX_RECORDS

# For the kernels. The lowest place is kept inverted, so that a log of zeros is an empty one.
LAYOUT = {
    "MAX_RECORDS": MAX_RECORDS,
    "RECORDS_AT": _RECORDS_AT,
    "TALLIES_AT": _TALLIES_AT,
    "TALLY_FIELDS": _TALLY.size // 4,
    "VERIFIED": 0,
    "WRONG": 1,
    "NOT_LOWEST": 2,
    "HIGHEST": 3,
    "BITS": 4,
}


def log_bytes(chunks: int) -> int:
    return 8 * _TALLIES_AT + chunks * _TALLY.size


class Record(NamedTuple):
    offset: int
    expected: int
    actual: int
    reread: int


@dataclass
class Outcome:
    """What one sweep did and saw."""

    seconds: float = 0.0
    bytes_moved: int = 0
    words_due: int = 0
    words_verified: int = 0
    records: list[Record] = field(default_factory=list)
    bit_flips: list[int] = field(default_factory=lambda: [0] * 64)
    areas: list[Area] = field(default_factory=list)

    @property
    def mismatches(self) -> int:
        return sum(area.mismatches for area in self.areas)

    def add_log(self, log: bytes, chunks: Sequence[Span]) -> None:
        (claimed,) = struct.unpack_from("=I", log)
        stored = log[8 * _RECORDS_AT : 8 * _TALLIES_AT][: claimed * _RECORD.size]
        records = (Record(8 * index, *values) for index, *values in _RECORD.iter_unpack(stored))
        self.records = [*self.records, *sorted(records)][:MAX_RECORDS]
        for chunk, tally in zip(chunks, _TALLY.iter_unpack(log[8 * _TALLIES_AT :]), strict=True):
            verified, wrong, not_lowest, highest, *bits = tally
            self.words_verified += verified
            if wrong:
                first, last = (16 * chunk.start + 8 * at for at in (~not_lowest % 2**32, highest))
                self.areas.append(Area(first_offset=first, last_offset=last, mismatches=wrong))
                self.bit_flips = [sum(pair) for pair in zip(self.bit_flips, bits, strict=True)]
