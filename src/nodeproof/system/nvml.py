"""Questions to NVIDIA's driver. NVML can hang or crash, so only a worker imports this."""

import ctypes
from contextlib import suppress
from functools import cache
from typing import Any

import pynvml

from nodeproof.model.gpu_state import GpuState
from nodeproof.model.hardware import PcieLink

# Numbers from nvml.h.
LOST = {15: "GPU is lost", 16: "GPU requires reset"}
# A timeout, a corrupt infoROM, and an unknown error.
_BROKEN = (10, 14, 999)
# Early releases of pynvml raise a plain NVMLError for this.
_OLD_LIBRARY = getattr(pynvml, "NVMLLibraryMismatchError", pynvml.NVMLError)
_VALUE_MEMBERS = ("dVal", "uiVal", "ulVal", "ullVal", "sllVal", "siVal", "usVal")
# A break in one of these can hide a failure. Sandboxes break lesser queries on sound cards.
_VITAL = {
    "EccMode": "ECC",
    "TotalEccErrors": "ECC",
    "RemappedRows": "remapped rows",
    "RetiredPages": "retired pages",
    "RetiredPagesPendingStatus": "retired pages",
    "CurrentClocksEventReasons": "throttling",
    "CurrentClocksThrottleReasons": "throttling",
}


class Card:
    """Asks about one GPU, and notes in its state what the errors reveal."""

    def __init__(self, handle: object) -> None:
        self.handle = handle
        self.state = GpuState()

    def _note(self, query: str, code: int) -> None:
        group = _VITAL.get(query)
        if code in LOST:
            self.state.lost = LOST[code]
        elif code in _BROKEN and group and group not in self.state.broken_vital:
            self.state.broken_vital.append(group)
        elif code in _BROKEN and query == "Temperature":
            self.state.broken_other.append("temperature")

    def ask(self, query: str, *arguments: object) -> Any:
        """The answer, or None for whatever this driver or card will not say."""
        function = getattr(pynvml, f"nvmlDeviceGet{query}", None)
        if function is None or self.handle is None:
            return None
        try:
            return function(self.handle, *arguments)
        except pynvml.NVMLError as error:
            self._note(query, error.value)
        except (_OLD_LIBRARY, UnicodeDecodeError):
            # The library is older than pynvml, or a card's text is garbled.
            pass
        return None

    def fill(self, query: str, kind: type[ctypes.Structure] | None) -> Any:
        """For the queries that write into the caller's struct."""
        if kind is None:
            return None
        answer = kind()
        return None if self.ask(query, ctypes.byref(answer)) is None else answer

    def fields(self, ids: list[int] | list[tuple[int, int]]) -> list[int | None]:
        answers = self.ask("FieldValues", ids)
        return [None] * len(ids) if answers is None else [self._value(one) for one in answers]

    def _value(self, field: Any) -> int | None:
        self._note("FieldValues", field.nvmlReturn)
        if field.nvmlReturn or field.valueType >= len(_VALUE_MEMBERS):
            return None
        value = getattr(field.value, _VALUE_MEMBERS[field.valueType], None)
        return None if value is None else int(value)


@cache
def _start() -> bool:
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return False
    return True


def card_with(uuid: str) -> Card:
    with suppress(pynvml.NVMLError):
        return Card(pynvml.nvmlDeviceGetHandleByUUID(uuid) if _start() else None)
    return Card(None)


def pcie_link(uuid: str) -> PcieLink | None:
    card = card_with(uuid)
    link = {
        "generation": card.ask("CurrPcieLinkGeneration"),
        "width": card.ask("CurrPcieLinkWidth"),
        "max_generation": card.ask("MaxPcieLinkGeneration"),
        "max_width": card.ask("MaxPcieLinkWidth"),
    }
    return PcieLink(**link) if all(link.values()) else None


def has_c2c(uuid: str) -> bool:
    mode = card_with(uuid).ask("C2cModeInfoV1")
    return bool(mode and mode.isC2cEnabled)


def is_nvlinked(source: str, target: str) -> bool | None:
    if (far_end := card_with(target).handle) is None:
        return None
    status = card_with(source).ask("P2PStatus", far_end, pynvml.NVML_P2P_CAPS_INDEX_NVLINK)
    return None if status is None else bool(status == pynvml.NVML_P2P_STATUS_OK)


def nvlink_gb_s(source: str, target: str) -> float | None:
    """Of the links that are up, and lead to a switch or straight to the target."""
    card, far_end = card_with(source), card_with(target).ask("PciInfo")

    def leads_there(link: int) -> bool:
        if card.ask("NvLinkRemoteDeviceType", link) == pynvml.NVML_NVLINK_DEVICE_TYPE_SWITCH:
            return True
        remote = card.ask("NvLinkRemotePciInfo", link)
        return bool(remote and far_end and remote.busId == far_end.busId)

    links = range(pynvml.NVML_NVLINK_MAX_LINKS)
    count = sum(bool(card.ask("NvLinkState", link)) and leads_there(link) for link in links)
    (mb_s,) = card.fields([pynvml.NVML_FI_DEV_NVLINK_SPEED_MBPS_COMMON])
    return count * mb_s / 1000 if count and mb_s else None
