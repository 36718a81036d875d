"""Rules on what the driver says of a GPU's PCIe link, its NVLinks and its fabric."""

import re
from collections.abc import Iterator

from nodeproof.judge.ecc import rise
from nodeproof.judge.rules import failure, note, untested, warning
from nodeproof.judge.speed import DEGRADED
from nodeproof.model.gpu_state import FABRIC_COMPLETED, FABRIC_SUCCESS, GpuSnapshot, GpuState
from nodeproof.model.quantities import plural
from nodeproof.model.report import Finding

REPLAYS = note("pcie.replays", "PCIe packets have been sent again. Sound GPUs show a few.")
REPLAYS_RISING = warning(
    "pcie.replays",
    "Over 80 PCIe packets were sent again during the run.",
    "Reseat the card and its riser.",
)
NVLINK_DOWN = failure(
    "nvlink.down",
    "An SXM GPU has fewer NVLinks up than a sibling has, or than it had before the run.",
    "Drain the node and reset its GPUs, or reboot. If it stays down, have the board serviced.",
)
NVLINK_ALL_DOWN = warning(
    "nvlink.down",
    "No NVLink is up on any of the node's SXM GPUs.",
    "Check that Fabric Manager runs, then reset the GPUs. In a virtual machine, ask the provider.",
)
NVLINK_UNUSED = note(
    "nvlink.down", "NVLinks are down that may have no peer: on a PCIe card, or a part of a board."
)
NVLINK_ERRORS = warning(
    "nvlink.errors",
    "During the run an NVLink had to recover, or met 100 CRC errors a second.",
    "Run nodeproof links again, and have the board serviced if it recurs.",
)
FABRIC_WAITING = untested(
    "fabric.not_ready",
    "The GPU has not joined the NVSwitch fabric, so CUDA cannot start.",
    "Start Fabric Manager (systemctl start nvidia-fabricmanager); it must match the driver.",
)
FABRIC_FAILED = failure(
    "fabric.not_ready",
    "The GPU tried to join the NVSwitch fabric, and failed.",
    "Read /var/log/fabricmanager.log. Reset the GPUs, and start Fabric Manager again.",
)

# DCGM's limits.
_MOST_REPLAYS = 80
_MOST_CRC_PER_S = 100
_LOADED_PERCENT = 50
_V100_NVLINKS = 6
# Since Hopper, the name of an SXM module no longer says so; that of a card says PCIe or NVL.
_SXM = re.compile(r"SXM|\b(?:H100|H200|H800|H20|G?B[123]00)\b")
_CARD = re.compile(r"PCIe|NVL\b", re.I)
# These reach their host over C2C, whatever their PCIe link reads.
_SUPERCHIP = re.compile(r"\bG[HB]\d+\b")


def _is_sxm(gpu: GpuState) -> bool:
    return bool(_SXM.search(gpu.model or "") and not _CARD.search(gpu.model or ""))


def _pcie(gpu: GpuState, from_file: bool) -> Iterator[Finding]:
    if gpu.pcie_replays:
        yield REPLAYS(f"{plural(gpu.pcie_replays, 'PCIe replay')} since the last reset.")
    # Idle links slow down to save power. Live, the links check brings its own load.
    load = gpu.utilisation_percent or 0
    if not from_file or load < _LOADED_PERCENT or _SUPERCHIP.search(gpu.model or ""):
        return
    figures = (
        ("generation ", gpu.pcie_generation, gpu.pcie_max_generation),
        ("x", gpu.pcie_width, gpu.pcie_max_width),
    )
    shortfalls = [
        f"{unit}{now} of {unit}{most}" for unit, now, most in figures if now and most and now < most
    ]
    if shortfalls:
        yield DEGRADED(f"At {load}% utilisation its PCIe link runs at {' and '.join(shortfalls)}.")


def _nvlinks(gpu: GpuState, snapshot: GpuSnapshot) -> Iterator[Finding]:
    # MIG turns the links off.
    if gpu.nvlinks_up is None or gpu.is_mig:
        return
    alike = [
        other.nvlinks_up
        for other in snapshot.gpus
        if other.model == gpu.model and other.nvlinks_up is not None and not other.is_mig
    ]
    up, most = gpu.nvlinks_up, max(alike)
    # V100s are wired to each other unevenly. Of four in a virtual machine, two keep 4 links and
    # two keep 5.
    is_part_of_mesh = "V100" in (gpu.model or "") and most < _V100_NVLINKS
    if _is_sxm(gpu) and up < most and not is_part_of_mesh:
        yield NVLINK_DOWN(f"It has {plural(up, 'NVLink')} up, and a sibling has {most}.")
    elif _is_sxm(gpu) and not most and len(alike) > 1 and not gpu.is_virtual:
        yield NVLINK_ALL_DOWN(f"No NVLink is up on any of the {len(alike)} GPUs of its kind.")
    elif gpu.nvlinks and up < gpu.nvlinks:
        yield NVLINK_UNUSED(f"It has {up} of {plural(gpu.nvlinks, 'NVLink')} up.")


def _fabric(gpu: GpuState) -> Iterator[Finding]:
    if gpu.fabric_state not in (None, FABRIC_COMPLETED):
        yield FABRIC_WAITING(f"Its fabric state is '{gpu.fabric_state}'.")
    elif gpu.fabric_state and gpu.fabric_status not in (None, FABRIC_SUCCESS):
        yield FABRIC_FAILED(f"Joining the fabric ended with '{gpu.fabric_status}'.")


def standing(gpu: GpuState, snapshot: GpuSnapshot) -> Iterator[Finding]:
    yield from _pcie(gpu, snapshot.from_file)
    yield from _nvlinks(gpu, snapshot)
    yield from _fabric(gpu)


def changes(before: GpuState, after: GpuState, seconds: float | None) -> Iterator[Finding]:
    if (replays := rise([before, after], "pcie_replays")) > _MOST_REPLAYS:
        yield REPLAYS_RISING(f"{replays:,} PCIe replays during the run.")
    had, has = before.nvlinks_up, after.nvlinks_up
    if had and has is not None and has < had and _is_sxm(before) and not after.is_mig:
        yield NVLINK_DOWN(f"It had {plural(had, 'NVLink')} up before the run, and {has} after.")
    # Sums over different links do not compare.
    if had != has:
        return
    if recoveries := rise([before, after], "nvlink_recoveries"):
        yield NVLINK_ERRORS(f"Its NVLinks recovered {plural(recoveries, 'time')} during the run.")
    errors = rise([before, after], "nvlink_crc_errors")
    if seconds is not None and errors >= _MOST_CRC_PER_S * max(seconds, 1):
        yield NVLINK_ERRORS(f"Its NVLinks met {errors:,} CRC errors in {seconds:.0f} s.")
