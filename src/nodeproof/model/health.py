"""What the drivers and the kernel say of a node."""

from msgspec import Struct

from nodeproof.model.gpu_state import GpuSnapshot, GpuState
from nodeproof.model.hardware import DeviceInfo, PcieLink
from nodeproof.model.kernel_log import KernelLog


class ErrorCounts(Struct, frozen=True):
    corrected: int
    uncorrected: int


class Port(Struct, frozen=True, kw_only=True):
    """A port of an InfiniBand or RoCE adapter."""

    name: str
    state: str
    link_layer: str
    # The adapter's model. Ports of one model and link layer should run alike.
    board: str
    rate_gbit_s: float | None
    pcie: PcieLink | None
    counters: dict[str, int]


class HostState(Struct, frozen=True, kw_only=True):
    # By memory controller, and by an AMD GPU's PCI address.
    edac: dict[str, ErrorCounts] = {}
    amd_ras: dict[str, ErrorCounts] = {}
    ports: list[Port] = []
    # The GPUs whose PCI configuration reads as all ones.
    off_the_bus: list[str] = []
    not_read: list[str] = []


class Health(Struct, kw_only=True):
    """Each list has a reading from before the load, and then one from after it if there was any."""

    gpus: list[GpuSnapshot] = []
    host: list[HostState] = []
    log: KernelLog | None = None
    # The PCI addresses of GPUs that this run is not about.
    excused: list[str] = []

    def states_of(self, device: DeviceInfo) -> list[GpuState]:
        """The oldest first. A sandbox may hide the address, and a lost GPU its UUID."""
        states = (state for snapshot in self.gpus for state in snapshot.gpus)
        return [
            state
            for state in states
            if state.address == device.pci_address or (state.uuid and state.uuid == device.uuid)
        ]
