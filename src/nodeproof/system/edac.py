"""The host memory controllers' ECC counters."""

from typing import Literal

from nodeproof.model.hardware import Reading
from nodeproof.system.files import at, read_int


def _total(counter: str) -> int | None:
    files = at("/sys/devices/system/edac/mc").glob(f"mc*/{counter}")
    counts = [count for count in map(read_int, files) if count is not None]
    return sum(counts) if counts else None


def reading(when: Literal["before", "after"]) -> Reading:
    return Reading(
        source="host",
        when=when,
        ecc_corrected=_total("ce_count"),
        ecc_uncorrected=_total("ue_count"),
    )
