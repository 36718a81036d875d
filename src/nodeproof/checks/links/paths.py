"""What kind of link joins two ends, and what it could carry at most."""

from collections.abc import Sequence

from nodeproof.checks.links.fabric import Fabric
from nodeproof.checks.links.model import Path
from nodeproof.checks.links.scenarios import HOST
from nodeproof.devices.protocol import STRANGERS, Reach
from nodeproof.model.hardware import PathKind, PcieLink, is_host
from nodeproof.system import topology


def _skipped(reach: Reach) -> tuple[str, ...]:
    works = {"copy": "push" in reach.copy_modes, "kernel": reach.kernel}
    engines = [engine for engine in works if not works[engine]]
    return tuple(f"{engine} {mode}" for engine in engines for mode in ("push", "pull"))


class Paths:
    def __init__(self, fabric: Fabric) -> None:
        self._fabric = fabric
        self._pcie: dict[str, PcieLink | None] = {}

    def has_read(self, gpu: str) -> bool:
        """The partitions of a card share its link, so it is read for one of them."""
        return any(name in self._pcie for name in self._fabric.card_of[gpu])

    def _pcie_of(self, gpu: str) -> PcieLink | None:
        return next(filter(None, map(self._pcie.get, self._fabric.card_of[gpu])), None)

    def note_pcie(self, gpu: str, hops: Sequence[PcieLink], rate_gb_s: float) -> None:
        """Keeps the narrowest hop. One that we outran is a virtual machine's fiction."""
        real = [hop for hop in hops if hop.peak_gb_s >= rate_gb_s]
        self._pcie[gpu] = min(real, key=lambda hop: hop.peak_gb_s, default=None)

    def _to_host(self, source: str, target: str) -> Path:
        fabric = self._fabric
        gpu = fabric.infos[target if source == HOST else source]
        kind: PathKind = "PCIe" if gpu.pci_address else "driver"
        if gpu.shares_host_memory or topology.has_c2c(gpu):
            kind = "memory" if gpu.shares_host_memory else "C2C"
        pcie = self._pcie_of(gpu.name) if kind == "PCIe" else None
        return Path(
            source=source,
            target=target,
            kind=kind,
            peak_gb_s=round(pcie.peak_gb_s, 2) if pcie else None,
            pcie=pcie,
            skipped=_skipped(fabric.reaches[gpu.name, HOST]),
            device_numa=topology.numa_node(gpu),
            memory_numa=fabric.end(HOST, gpu.name).numa_node,
        )

    def _between_peers(
        self, source: str, target: str, reach: Reach
    ) -> tuple[PathKind, float | None]:
        ends = [self._fabric.infos[name] for name in (source, target)]
        if is_host(source):
            return "NUMA", None
        if reach == STRANGERS or "staged" in reach.copy_modes:
            return "staged", None
        if not any(end.is_gpu for end in ends):
            return "memory", None
        kind, peak = topology.peer_link(*ends)
        peaks = [link.peak_gb_s for name in (source, target) if (link := self._pcie_of(name))]
        return kind, round(min(peaks), 2) if kind == "PCIe" and len(peaks) == 2 else peak

    def describe(self, source: str, target: str) -> Path:
        if source == target:
            return Path(source=source, target=target, kind="memory")
        if is_host(source) != is_host(target):
            return self._to_host(source, target)
        reach = self._fabric.reaches[source, target]
        kind, peak = self._between_peers(source, target, reach)
        skipped = _skipped(reach)
        return Path(source=source, target=target, kind=kind, peak_gb_s=peak, skipped=skipped)
