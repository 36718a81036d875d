"""What sensors and error counters say of a device, whoever made it."""

from typing import Literal, Self

from msgspec import Struct

from nodeproof.model.gpu_state import GpuState

# The reasons for a lowered clock that say something about the node. The bits are NVML's.
THROTTLE_BITS = {
    "power cap": 0x4,
    "hardware slowdown": 0x8,
    "software thermal": 0x20,
    "hardware thermal": 0x40,
    "power brake": 0x80,
}


class Reading(Struct, frozen=True, kw_only=True):
    """A device's error counters at one moment. None is unknown, never zero."""

    # A GPU's UUID, or `host`.
    source: str
    when: Literal["before", "after"]
    serial: str | None = None
    ecc_enabled: bool | None = None
    ecc_corrected: int | None = None
    ecc_uncorrected: int | None = None
    remapped_rows: int | None = None

    @classmethod
    def of(cls, gpu: GpuState, when: Literal["before", "after"]) -> Self:
        rows = gpu.rows_correctable
        return cls(
            source=gpu.uuid or "",
            when=when,
            serial=gpu.serial,
            ecc_enabled=gpu.ecc_enabled,
            ecc_corrected=gpu.ecc_corrected,
            ecc_uncorrected=gpu.ecc_uncorrected,
            remapped_rows=None if rows is None else rows + (gpu.rows_uncorrectable or 0),
        )


class Sample(Struct, frozen=True, kw_only=True):
    """A device's sensors at one moment. None is unknown."""

    device: str
    temperature_c: float | None = None
    power_w: float | None = None
    power_limit_w: float | None = None
    clock_mhz: float | None = None
    # Names from THROTTLE_BITS.
    throttles: tuple[str, ...] = ()


class Telemetry(Struct, kw_only=True):
    """A device's sensors through a run. Where a long run merges points, the worse one counts."""

    at_s: list[float] = []
    temperature_c: list[float | None] = []
    power_w: list[float | None] = []
    clock_mhz: list[float | None] = []
    # Sums of THROTTLE_BITS.
    throttles: list[int] = []
    power_limit_w: float | None = None
    # For each reason, the most samples running in which it was seen.
    longest_throttles: dict[str, int] = {}

    @property
    def hottest_c(self) -> float | None:
        return max(filter(None, self.temperature_c), default=None)
