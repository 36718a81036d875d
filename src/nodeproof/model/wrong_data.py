"""Data that did not arrive as it was sent."""

from msgspec import Struct


class WrongData(Struct, frozen=True, kw_only=True):
    """What a check of received data found, in 16-byte words."""

    words: int
    wrong: int
    # Of the wrong ones, those that still hold what was there before, and those that are zero.
    untouched: int
    zero: int
    first_offset: int | None


def what_arrived(found: WrongData) -> str:
    if found.first_offset is None:
        return f"the sum of {found.words:,} reads was wrong"
    changed = found.wrong - found.untouched - found.zero
    counts = {"untouched": found.untouched, "zero": found.zero, "changed": changed}
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in counts.items() if count)
    return (
        f"{found.wrong:,} of {found.words:,} words wrong ({kinds}),"
        f" the first at offset {found.first_offset:#x}"
    )
