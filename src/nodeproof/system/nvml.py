"""The NVIDIA driver's counters. NVML can hang or crash, so only a worker imports this."""

from functools import cache
from typing import Any, Literal

import pynvml

from nodeproof.model.hardware import Reading


def _ask(query: str, *arguments: object) -> Any:
    """The answer, or None for whatever this driver or card will not say."""
    try:
        return getattr(pynvml, f"nvmlDeviceGet{query}")(*arguments)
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


def temperature_c(uuid: str) -> float | None:
    if not _start():
        return None
    gpu = _ask("HandleByUUID", uuid)
    degrees = None if gpu is None else _ask("Temperature", gpu, pynvml.NVML_TEMPERATURE_GPU)
    return None if degrees is None else float(degrees)
