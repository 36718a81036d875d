"""Phrases that the rules of several checks share."""

from nodeproof.model.links import Wrong


def what_arrived(found: Wrong) -> str:
    if found.first_offset is None:
        return f"the sum of {found.words:,} reads was wrong"
    changed = found.wrong - found.untouched - found.zero
    counts = {"untouched": found.untouched, "zero": found.zero, "changed": changed}
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in counts.items() if count)
    return (
        f"{found.wrong:,} of {found.words:,} words wrong ({kinds}),"
        f" the first at offset {found.first_offset:#x}"
    )
