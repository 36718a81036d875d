"""Paths, as people and programs give them."""

import os

from nodeproof.model.errors import UsageError


def parse_path(value: object, label: str) -> str:
    """Text that the kernel can take as a path, with a leading ~ expanded."""
    if not isinstance(value, str | os.PathLike):
        raise UsageError(f"{label} must be a path, not {type(value).__name__}")
    text = os.fsdecode(value)
    try:
        if b"\0" in os.fsencode(text):
            raise UsageError(f"{label} {text!r} is not a path: it holds a NUL byte")
    except UnicodeEncodeError:
        raise UsageError(f"{label} {text!r} is not a path: it cannot be encoded") from None
    path = os.path.expanduser(text)  # noqa: PTH111  (a Path would take "" for this folder)
    first = path.partition("/")[0]
    if first.startswith("~") and not os.path.lexists(first):
        raise UsageError(f"{label} {text!r}: there is no home folder {first!r}")
    return path
