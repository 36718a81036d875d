"""The host memory controllers' ECC counters."""

from collections.abc import Iterator
from typing import Literal

from nodeproof.model.messages import Read, Snapshot
from nodeproof.model.telemetry import Reading
from nodeproof.system.files import at, read_int


def counts(counter: Literal["ce_count", "ue_count"]) -> dict[str, int]:
    """The corrected or uncorrected errors, by memory controller."""
    files = sorted(at("/sys/devices/system/edac/mc").glob(f"mc*/{counter}"))
    return {file.parent.name: count for file in files if (count := read_int(file)) is not None}


def snapshots(task: Read) -> Iterator[Snapshot]:
    both = counts("ce_count"), counts("ue_count")
    fixed, lost = (sum(found.values()) if found else None for found in both)
    reading = Reading(source="host", when=task.when, ecc_corrected=fixed, ecc_uncorrected=lost)
    yield Snapshot(readings=[reading])
