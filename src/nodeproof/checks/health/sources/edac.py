"""The host memory controllers' ECC counters."""

from typing import Literal

from nodeproof.model.telemetry import Reading
from nodeproof.system.files import at, read_int


def counts(counter: Literal["ce_count", "ue_count"]) -> dict[str, int]:
    """The corrected or uncorrected errors, by memory controller."""
    files = sorted(at("/sys/devices/system/edac/mc").glob(f"mc*/{counter}"))
    return {file.parent.name: count for file in files if (count := read_int(file)) is not None}


def reading(when: Literal["before", "after"]) -> Reading:
    corrected, uncorrected = counts("ce_count"), counts("ue_count")
    return Reading(
        source="host",
        when=when,
        ecc_corrected=sum(corrected.values()) if corrected else None,
        ecc_uncorrected=sum(uncorrected.values()) if uncorrected else None,
    )
