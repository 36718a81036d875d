"""The NVIDIA driver's counters. NVML can hang or crash, so only a worker imports this."""

from functools import cache
from typing import Any, Literal

import pynvml

from nodeproof.model.hardware import THROTTLE_BITS, Reading, Sample
from nodeproof.model.links import PcieLink


def _ask(query: str, *arguments: object) -> Any:
    """The answer, or None for whatever this driver or card will not say."""
    function = getattr(pynvml, f"nvmlDeviceGet{query}", None)
    if function is None or any(argument is None for argument in arguments):
        return None
    try:
        return function(*arguments)
    except pynvml.NVMLError:
        return None


def _reading(gpu: object, uuid: str, when: Literal["before", "after"]) -> Reading:
    def errors(kind: int) -> Any:
        return _ask("TotalEccErrors", gpu, kind, pynvml.NVML_VOLATILE_ECC)

    mode, rows = _ask("EccMode", gpu), _ask("RemappedRows", gpu)
    return Reading(
        source=uuid,
        when=when,
        serial=_ask("Serial", gpu),
        ecc_enabled=bool(mode[0]) if mode else None,
        ecc_corrected=errors(pynvml.NVML_MEMORY_ERROR_TYPE_CORRECTED),
        ecc_uncorrected=errors(pynvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED),
        remapped_rows=rows[0] + rows[1] if rows else None,
    )


@cache
def _start() -> bool:
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return False
    return True


def readings(when: Literal["before", "after"]) -> list[Reading]:
    if not _start():
        return []
    gpus = (_ask("HandleByIndex", index) for index in range(_ask("Count") or 0))
    named = ((gpu, _ask("UUID", gpu)) for gpu in gpus if gpu is not None)
    return [_reading(gpu, uuid, when) for gpu, uuid in named if uuid]


def _handle(uuid: str) -> Any:
    return _ask("HandleByUUID", uuid) if _start() else None


def sample(name: str, uuid: str) -> Sample:
    gpu = _handle(uuid)

    def watts(query: str) -> float | None:
        milliwatts = _ask(query, gpu)
        return None if milliwatts is None else round(float(milliwatts) / 1000, 1)

    bits = _ask("CurrentClocksEventReasons", gpu) or _ask("CurrentClocksThrottleReasons", gpu) or 0
    return Sample(
        device=name,
        temperature_c=_ask("Temperature", gpu, pynvml.NVML_TEMPERATURE_GPU),
        power_w=watts("PowerUsage"),
        power_limit_w=watts("EnforcedPowerLimit"),
        clock_mhz=_ask("ClockInfo", gpu, pynvml.NVML_CLOCK_SM),
        throttles=tuple(reason for reason, bit in THROTTLE_BITS.items() if bits & bit),
    )


def pcie_link(uuid: str) -> PcieLink | None:
    gpu = _handle(uuid)
    queries = (
        "CurrPcieLinkGeneration",
        "CurrPcieLinkWidth",
        "MaxPcieLinkGeneration",
        "MaxPcieLinkWidth",
    )
    answers = [_ask(query, gpu) for query in queries]
    return (
        PcieLink(**dict(zip(PcieLink.__struct_fields__, answers, strict=True)))
        if all(answers)
        else None
    )


def has_c2c(uuid: str) -> bool:
    mode = _ask("C2cModeInfoV1", _handle(uuid))
    return bool(mode and mode.isC2cEnabled)


def is_nvlinked(source: str, target: str) -> bool | None:
    gpus = (_handle(source), _handle(target))
    status = _ask("P2PStatus", *gpus, pynvml.NVML_P2P_CAPS_INDEX_NVLINK)
    return None if status is None else bool(status == pynvml.NVML_P2P_STATUS_OK)


def nvlink_gb_s(source: str, target: str) -> float | None:
    """Of the links that are up, and lead to a switch or straight to the target."""
    gpu, far_end = _handle(source), _ask("PciInfo", _handle(target))

    def leads_there(link: int) -> bool:
        if _ask("NvLinkRemoteDeviceType", gpu, link) == pynvml.NVML_NVLINK_DEVICE_TYPE_SWITCH:
            return True
        remote = _ask("NvLinkRemotePciInfo", gpu, link)
        return bool(remote and far_end and remote.busId == far_end.busId)

    links = range(pynvml.NVML_NVLINK_MAX_LINKS)
    count = sum(bool(_ask("NvLinkState", gpu, link)) and leads_there(link) for link in links)
    fields = _ask("FieldValues", gpu, [pynvml.NVML_FI_DEV_NVLINK_SPEED_MBPS_COMMON])
    if not count or not fields or fields[0].nvmlReturn:
        return None
    return count * float(fields[0].value.uiVal) / 1000
