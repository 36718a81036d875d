"""What the NVIDIA driver says of its GPUs at one moment, live or in a saved dump."""

from msgspec import Struct

# The driver's own words for a sound fabric and for a GPU that needs nothing.
FABRIC_COMPLETED = "Completed"
FABRIC_SUCCESS = "Success"
NO_RECOVERY = "None"

# A group of signals counts as read if any of its fields is known.
_GROUPS = {
    "ECC": ("ecc_corrected", "ecc_uncorrected"),
    # A card has rows or pages, never both.
    "remapped rows": ("remap_pending", "pages_pending"),
    "recovery action": ("recovery_action",),
    "throttling": ("throttles",),
    "temperature": ("temperature_c",),
    "power limit": ("power_limit_w",),
    "PCIe replays": ("pcie_replays",),
    "NVLink": ("nvlinks_up",),
    "processes": ("processes",),
}


class GpuState(Struct, kw_only=True, omit_defaults=True):
    """None is unknown, never zero."""

    # As 0000:19:00.0. Empty where a sandbox hides the bus.
    address: str = ""
    uuid: str | None = None
    model: str | None = None
    serial: str | None = None
    vbios: str | None = None
    temperature_c: float | None = None
    power_limit_w: float | None = None
    default_power_limit_w: float | None = None
    memory_peak_gb_s: float | None = None
    is_mig: bool | None = None
    # A share of a GPU. A whole one passed through to a virtual machine is not.
    is_virtual: bool | None = None
    # Compute or graphics.
    processes: int | None = None
    compute_processes: int | None = None
    utilisation_percent: int | None = None

    # The driver's words, if it cannot reach the GPU.
    lost: str | None = None
    recovery_action: str | None = None
    # Names from THROTTLE_BITS.
    throttles: tuple[str, ...] | None = None

    ecc_enabled: bool | None = None
    # Since the driver was loaded.
    ecc_corrected: int | None = None
    ecc_uncorrected: int | None = None
    lifetime_corrected: int | None = None
    lifetime_uncorrected: int | None = None
    sram_worn: bool | None = None
    # Rows remapped and pages retired, by the kind of error that caused it.
    rows_correctable: int | None = None
    rows_uncorrectable: int | None = None
    remap_pending: bool | None = None
    remap_failed: bool | None = None
    pages_single_bit: int | None = None
    pages_double_bit: int | None = None
    pages_pending: bool | None = None

    pcie_generation: int | None = None
    pcie_max_generation: int | None = None
    pcie_width: int | None = None
    pcie_max_width: int | None = None
    pcie_replays: int | None = None
    nvlinks: int | None = None
    nvlinks_up: int | None = None
    # Summed over the links that are up.
    nvlink_replays: int | None = None
    nvlink_recoveries: int | None = None
    nvlink_crc_errors: int | None = None
    fabric_state: str | None = None
    fabric_status: str | None = None

    # Queries that broke, as opposed to being unsupported. The vital ones can hide a failure.
    broken_vital: list[str] = []
    broken_other: list[str] = []
    not_read: list[str] = []

    def unknown_groups(self) -> list[str]:
        return [
            group
            for group, fields in _GROUPS.items()
            if all(getattr(self, field) is None for field in fields)
        ]


class GpuSnapshot(Struct, kw_only=True, omit_defaults=True):
    gpus: list[GpuState] = []
    # Its version.
    driver: str = ""
    from_file: bool = False
    # On the node's monotonic clock: only differences mean anything.
    at_s: float | None = None
    # Why the driver will not start, though there is a GPU for it.
    driver_error: str | None = None
    # Why nothing was read, where that is no fault: no library, no GPU, or no permission.
    unavailable: str | None = None
    # The driver's words for each GPU that it counts but cannot even name.
    lost_unnamed: list[str] = []
    broken_unnamed: list[str] = []
    # What a dump lacks.
    partial: list[str] = []


def pci_address(domain: int, bus: int, device: int, function: int = 0) -> str:
    return f"{domain:04x}:{bus:02x}:{device:02x}.{function:x}"
