"""The plan of a link test, and the evidence that it leaves.

An *end* is a device's name. `host` beside a GPU is pinned memory near that GPU, and `host:N` is a
NUMA node. `source` and `target` always follow the data.
"""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from nodeproof.model.trouble import Trouble

Pattern = Literal["one-way", "duplex", "one-to-many", "many-to-one", "local"]
Mode = Literal["push", "pull", "push-pull", "driver", "staged"]
Engine = Literal["copy", "kernel"]
# `memory` needs no link; `direct` and `driver` are links of a kind that no driver would name.
PathKind = Literal["PCIe", "NVLink", "xGMI", "C2C", "NUMA", "staged", "memory", "direct", "driver"]

# A lane's GB/s each way, by generation: its GT/s, less the line code.
_LANE_GB_S = {1: 0.25, 2: 0.5, 3: 0.9846, 4: 1.9692, 5: 3.9385, 6: 7.5625, 7: 15.125}


def is_host(end: str) -> bool:
    return end.partition(":")[0] == "host"


def keeper(ends: Sequence[str], selected: Sequence[str]) -> str:
    """The selected device in whose result a step's evidence goes: the first GPU that it names."""
    end = min(ends, key=is_host)
    return end if end in selected else "host"


class LinksPlan(Struct, frozen=True, kw_only=True, tag="links", tag_field="kind"):
    host_links_only: bool = False
    # None: chosen for each path, by its speed.
    size_bytes: int | None = None
    copies: int | None = None
    samples: int = 3
    sweep: bool = False
    timeline: bool = False
    # A level's time. It shortens samples, and never drops a path.
    budget_s: float | None = None


class Wrong(Struct, frozen=True, kw_only=True):
    """What a check of received data found, in 16-byte words."""

    words: int
    wrong: int
    # Of the wrong ones, those that still hold what was there before, and those that are zero.
    untouched: int
    zero: int
    first_offset: int | None


class PcieLink(Struct, frozen=True, kw_only=True):
    """One hop, read under load. Its most is the lower of what its two ends can do."""

    generation: int
    width: int
    max_generation: int
    max_width: int

    @property
    def is_degraded(self) -> bool:
        return self.width < self.max_width or self.generation < self.max_generation

    @property
    def peak_gb_s(self) -> float:
        return _LANE_GB_S.get(self.generation, 0) * self.width


class Path(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The way from one end to another."""

    source: str
    target: str
    kind: PathKind
    # Each way.
    peak_gb_s: float | None = None
    pcie: PcieLink | None = None
    # The modes that this back end cannot choose here, such as `copy push`.
    skipped: tuple[str, ...] = ()
    # Of a GPU's link to the host: the GPU's NUMA node, and that of its pinned memory.
    device_numa: int | None = None
    memory_numa: int | None = None


class Flow(Struct, frozen=True, kw_only=True):
    """One queue of copies."""

    source: str
    target: str
    # The device that does the copying, and which of its queues.
    worker: str
    queue: int
    # While all flows were busy.
    share_gb_s: float
    # By the device's own time stamps: when the first copy began, then when each one ended.
    times_us: list[float]


class Transfer(Struct, frozen=True, kw_only=True):
    """A scenario that was timed and verified, with the flows of its median sample."""

    source: str
    target: str
    pattern: Pattern
    mode: Mode
    engine: Engine
    size_bytes: int
    rate_gb_s: float
    # All bytes over the whole time. If the flows did not overlap, the rate is this too.
    overall_gb_s: float
    overlapped: bool
    flows: list[Flow]


class Damage(Struct, frozen=True, kw_only=True):
    """Wrong data at the end of one flow."""

    source: str
    target: str
    pattern: Pattern
    mode: Mode
    engine: Engine
    found: Wrong
    source_intact: bool
    # Whether the same data arrived whole through host memory, if that was tried.
    staged_intact: bool | None = None
    # Each end's `iommu_group/type`.
    iommu: dict[str, str] = {}


class Loss(Struct, frozen=True, kw_only=True):
    """A step at which the worker hung, died or was refused."""

    ends: tuple[str, ...]
    step: str
    trouble: Trouble


class LinksEvidence(Struct, kw_only=True, tag="links", tag_field="kind"):
    """One device's part: what left it, and both directions of its link to the host."""

    paths: list[Path] = []
    transfers: list[Transfer] = []
    damage: list[Damage] = []
    losses: list[Loss] = []
    # The variables that change how the runtime copies.
    environment: dict[str, str] = {}
