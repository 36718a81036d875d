"""The links between devices."""

from typing import Literal

from msgspec import Struct

Mode = Literal["push", "pull", "push-pull", "driver", "staged"]
# `memory` needs no link; `direct` and `driver` are links of a kind that no driver would name.
PathKind = Literal["PCIe", "NVLink", "xGMI", "C2C", "NUMA", "staged", "memory", "direct", "driver"]


# A lane's GB/s each way, by generation: its GT/s, less the line code.
_LANE_GB_S = {1: 0.25, 2: 0.5, 3: 0.9846, 4: 1.9692, 5: 3.9385, 6: 7.5625, 7: 15.125}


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
