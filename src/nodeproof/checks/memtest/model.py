"""The plan of a memory test, and the evidence that it leaves."""

from typing import Literal

from msgspec import Struct, field

from nodeproof.model.quantities import Size
from nodeproof.model.report import Result, have_params

MAX_RECORDS = 64


class MemtestPlan(Struct, frozen=True, kw_only=True, tag="memtest", tag_field="kind"):
    tests: tuple[int, ...]
    # None: all that is free to us, up to `max_bytes`.
    size: Size | None = None
    max_bytes: int | None = None
    # This device's part of the host's memory, if it draws on that.
    allowance_bytes: int | None = None
    # None: until `duration_s` is over, or for ever.
    passes: int | None = 1
    duration_s: float | None = None
    # A level's time. Tests run shortest first, and those that do not fit are left out.
    budget_s: float | None = None
    iterations: int = 100
    fade_wait_s: float = 90 * 60
    stop_on_error: bool = False
    # Bits to flip on purpose.
    inject: int = 0
    # In place of the random key of tests 4, 8 and 10.
    pattern: str | None = None
    # Test pinned host memory, through the device.
    mapped: bool = False
    # Cores that the host's test leaves idle, so that the GPUs' workers never wait for one.
    spare_cores: int = 0


class Mismatch(Struct, frozen=True, kw_only=True):
    """One wrong 64-bit value. Values are hex text, since many JSON readers round big integers."""

    test: int
    pass_number: int = field(name="pass")
    sweep: int
    offset: int
    expected: str
    actual: str
    reread: str
    flipped_bits: list[int]
    planted: bool = False


class Area(Struct, kw_only=True):
    """A stretch of the region in which mismatches fell."""

    first_offset: int
    last_offset: int
    mismatches: int


class TestRecord(Struct, kw_only=True):
    test: int
    name: str
    passes: int = 0
    mismatches: int = 0
    # The kernels count what they verify, so that a launch that never ran cannot pass.
    words_due: int = 0
    words_verified: int = 0


class MemtestEvidence(Struct, kw_only=True, tag="memtest", tag_field="kind"):
    free_bytes: int
    wanted_bytes: int
    region_bytes: int
    # True once a sweep has verified the region from end to end.
    covered: bool = False
    swappable: bool = False
    passes: int = 0
    # Bits flipped on purpose, each in a value of its own.
    planted: int = 0
    tests: list[TestRecord] = []
    records: list[Mismatch] = []
    bit_flips: list[int] = field(default_factory=lambda: [0] * 64)
    areas: list[Area] = []

    @property
    def mismatches(self) -> int:
        return sum(test.mismatches for test in self.tests)

    @property
    def only_planted(self) -> bool:
        return 0 < self.mismatches <= self.planted and all(one.planted for one in self.records)

    @property
    def finished_tests(self) -> list[int]:
        return sorted(test.test for test in self.tests if test.passes)


class Milestone(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A step of a memory test, for a front end that prints each one."""

    kind: Literal["opened", "claimed", "began", "swept", "wrong", "ended"]
    test: int = 0
    key: int = 0
    # Claimed, swept so far, or moved by the whole test.
    size_bytes: int = 0
    seconds: float = 0.0
    mismatches: int = 0
    records: list[Mismatch] = []


MemtestResult = Result[MemtestPlan, MemtestEvidence]


def fits(result: MemtestResult) -> bool:
    rates = (one for one in result.measurements if one.name == "bandwidth")
    evidence = result.evidence
    return have_params(rates, "test") and bool(evidence.areas or not evidence.mismatches)
