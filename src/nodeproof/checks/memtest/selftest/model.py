"""The plan of a selftest, and the evidence that it leaves."""

from typing import Literal

from msgspec import Struct

from nodeproof.model.report import Result


class SelftestPlan(Struct, frozen=True, kw_only=True, tag="selftest", tag_field="kind"):
    tests: tuple[int, ...]
    # The tests that are sure to notice two addresses of the same memory.
    alias_tests: tuple[int, ...]


class Trial(Struct, frozen=True, kw_only=True):
    """One test, run on memory with one kind of fault planted, or none."""

    fault: Literal["none", "flips", "alias"]
    test: int
    mismatches: int
    # Whether the kernels verified all that they were given.
    complete: bool
    planted_offsets: list[int] = []
    # Of those, the ones reported once, with the right bit.
    caught_offsets: list[int] = []

    @property
    def caught(self) -> bool:
        if self.fault == "flips":
            return len(self.caught_offsets) == len(self.planted_offsets) == self.mismatches
        return self.mismatches > 0


class SelftestEvidence(Struct, kw_only=True, tag="selftest", tag_field="kind"):
    region_bytes: int
    trials: list[Trial] = []


SelftestResult = Result[SelftestPlan, SelftestEvidence]
