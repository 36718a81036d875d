"""The vector widths that a CPU's kernels are built for."""

import platform
from typing import NamedTuple


class Simd(NamedTuple):
    # 0 is scalar code.
    vector_bytes: int
    features: tuple[str, ...] = ()


SIMD = {
    "none": Simd(0),
    "sse4": Simd(16, ("sse4.2",)),
    "avx2": Simd(32, ("avx2", "fma")),
    "avx512": Simd(64, ("avx512f", "avx512vl", "avx512dq")),
    # Every 64-bit Arm CPU has it.
    "neon": Simd(16),
}
NAMES = tuple(SIMD)
_BY_MACHINE = {"x86_64": ("none", "sse4", "avx2", "avx512"), "aarch64": ("none", "neon")}


def levels() -> tuple[str, ...]:
    """Those of this architecture, narrowest first."""
    return _BY_MACHINE.get(platform.machine(), ("none",))


def available() -> list[str]:
    """Those that this CPU can run."""
    from nodeproof.kernels.jit import this_cpu

    present = this_cpu().features.split(",")
    return [name for name in levels() if all(f"+{need}" in present for need in SIMD[name].features)]
