"""This release, and how it stands to the one that wrote a report."""

import re

VERSION = "0.2.0"


def release_of(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d{1,9}", version)[:3]))
