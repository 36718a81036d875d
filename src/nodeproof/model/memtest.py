"""The plan of a memory test, and the evidence that it leaves."""

from msgspec import Struct, field

from nodeproof.model.quantities import Size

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
    tests: list[TestRecord] = []
    records: list[Mismatch] = []
    bit_flips: list[int] = field(default_factory=lambda: [0] * 64)
    areas: list[Area] = []

    @property
    def mismatches(self) -> int:
        return sum(test.mismatches for test in self.tests)

    @property
    def finished_tests(self) -> list[int]:
        return sorted(test.test for test in self.tests if test.passes)
