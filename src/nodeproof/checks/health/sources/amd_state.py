"""The state of the AMD GPUs, live. Their ECC counters come from sysfs, in `host_state`."""

import time
from collections.abc import Iterator
from functools import cache

from nodeproof.model.gpu_state import GpuSnapshot, GpuState
from nodeproof.model.hardware import pci_slot
from nodeproof.model.health import Health
from nodeproof.model.messages import Read, Snapshot
from nodeproof.system import amd_smi
from nodeproof.system.amd_smi import CONSTANTS

Metrics = dict[str, int]

# Before the MI300, a GPU has a bit for each reason. They are the kernel's SMU_THROTTLER_* bits.
_POWER_BITS = 0xFF
_TEMPERATURE_BITS = 0xFFF << 32
_ALARM_BITS = 0xF << 44
# Some Radeons set a temperature bit when they are cool, so the temperature must agree.
_HOT_C = 80
# The MI300 counts the ticks of its firmware, and those in which each reason held.
_TICKS = "accumulation_counter"
_RESIDENCIES = {
    "ppt_residency_acc": "power cap",
    "socket_thm_residency_acc": "software thermal",
    "vr_thm_residency_acc": "software thermal",
    "hbm_thm_residency_acc": "software thermal",
    "prochot_residency_acc": "hardware thermal",
}
# AMD's own tool takes two readings this far apart, and calls a reason active from this share on.
_BETWEEN_READINGS_S = 0.1
_LEAST_SHARE = 0.01

# By PCI address: what the last sample read.
_sampled: dict[str, Metrics] = {}


def _by_bits(bits: int, hot_spot_c: int) -> tuple[str, ...]:
    is_hot = hot_spot_c >= _HOT_C
    reasons = {
        "power cap": bits & _POWER_BITS,
        "software thermal": bits & _TEMPERATURE_BITS and is_hot,
        "hardware thermal": bits & _ALARM_BITS and is_hot,
    }
    return tuple(reason for reason, holds in reasons.items() if holds)


def _throttles(earlier: Metrics, now: Metrics) -> tuple[str, ...] | None:
    rises = {name: now[name] - earlier[name] for name in now.keys() & earlier.keys()}
    if (ticks := rises.get(_TICKS, 0)) > 0:
        held = (name for name in _RESIDENCIES if rises.get(name, 0) >= _LEAST_SHARE * ticks)
        return tuple(dict.fromkeys(_RESIDENCIES[name] for name in held))
    if "indep_throttle_status" in now:
        return _by_bits(now["indep_throttle_status"], now.get("temperature_hotspot", 0))
    return None


@cache
def _card_at(address: str) -> amd_smi.Card | None:
    try:
        return amd_smi.cards().get(f"{pci_slot(address)}.0")
    except amd_smi.UnavailableError:
        return None


def throttles_of(address: str | None) -> tuple[str, ...]:
    """The reasons that held since the last call for this device."""
    if not (address and (card := _card_at(address))):
        return ()
    earlier = _sampled.get(address, {})
    now = _sampled[address] = card.metrics()
    return _throttles(earlier, now) or ()


def _state(address: str, card: amd_smi.Card, earlier: Metrics) -> GpuState:
    metrics = card.metrics()
    replays = metrics.get("pcie_replay_count_acc")
    state = GpuState(
        address=address,
        temperature_c=metrics.get("temperature_hotspot"),
        throttles=_throttles(earlier, metrics),
        pcie_replays=card.pcie_replays() if replays is None else replays,
        partition=card.partition(),
    )
    if (pages := card.bad_page_states()) is not None:
        state.bad_pages = len(pages)
        state.pages_pending = CONSTANTS["AMDSMI_MEM_PAGE_STATUS_PENDING"] in pages
        state.pages_unreservable = pages.count(CONSTANTS["AMDSMI_MEM_PAGE_STATUS_UNRESERVABLE"])
    links = card.xgmi_link_states() or []
    up = links.count(CONSTANTS["AMDSMI_XGMI_LINK_UP"])
    down = links.count(CONSTANTS["AMDSMI_XGMI_LINK_DOWN"])
    if up or down:
        state.xgmi_links_up, state.xgmi_links_down = up, down
    signals = {
        "throttling": state.throttles,
        "PCIe replays": state.pcie_replays,
        "bad pages": state.bad_pages,
        "xGMI": state.xgmi_links_up,
        "partition mode": state.partition,
    }
    state.not_read = [name for name, value in signals.items() if value is None]
    return state


def snapshot() -> GpuSnapshot:
    try:
        cards = amd_smi.cards()
    except amd_smi.UnavailableError as error:
        return GpuSnapshot(unavailable=str(error))
    if not cards:
        return GpuSnapshot(unavailable="libamd_smi lists no GPU")
    earlier = {address: card.metrics() for address, card in cards.items()}
    if any(_TICKS in metrics for metrics in earlier.values()):
        time.sleep(_BETWEEN_READINGS_S)
    gpus = [_state(address, card, earlier[address]) for address, card in cards.items()]
    return GpuSnapshot(gpus=gpus, at_s=time.monotonic())


def snapshots(task: Read) -> Iterator[Snapshot]:
    yield Snapshot(health=Health(amd_gpus=[snapshot()]))
