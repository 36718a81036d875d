"""What a node is made of."""

from typing import Literal

from msgspec import Struct

# NVIDIA's reasons for a lowered clock that say something about the node.
THROTTLE_BITS = {
    "power cap": 0x4,
    "hardware slowdown": 0x8,
    "software thermal": 0x20,
    "hardware thermal": 0x40,
    "power brake": 0x80,
}


def pci_slot(address: str | None) -> str:
    """An address less its function, which an Xid leaves out and a partition puts its number in."""
    return (address or "").lower().partition(".")[0]


class Host(Struct, frozen=True, kw_only=True):
    name: str
    cpu: str = ""
    cores: int = 0
    memory_bytes: int = 0
    swap_bytes: int = 0
    kernel: str = ""


class DeviceInfo(Struct, frozen=True, kw_only=True):
    """A device that can be opened. Checks ask these fields, never which vendor made it."""

    name: str
    model: str
    total_bytes: int
    is_gpu: bool
    shares_host_memory: bool
    cache_bytes: int = 0
    max_buffer_bytes: int | None = None
    # A display's watchdog kills long launches.
    watchdog: bool = False
    cores: int = 0
    # The most shared memory that a group of threads can have.
    scratch_bytes: int = 0
    has_double: bool = True
    numa_nodes: tuple[int, ...] = ()
    architecture: str = ""
    driver: str = ""
    uuid: str | None = None
    pci_address: str | None = None

    @property
    def backend(self) -> str:
        return self.name.partition(":")[0]


class Unusable(Struct, frozen=True, kw_only=True, tag="unusable", tag_field="kind"):
    """A GPU or a whole back end that cannot be opened."""

    device: str
    reason: str
    cure: str = ""
    # False for what is not ours to test: withheld, a mere display adapter, or simply absent.
    ours: bool = True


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


class Inventory(Struct, kw_only=True):
    """What `nodeproof devices` shows."""

    format: int = 1
    host: Host
    devices: list[DeviceInfo]
    unusable: list[Unusable]
