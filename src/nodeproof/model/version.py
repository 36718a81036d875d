"""This release, and how it stands to the one that wrote a report."""

import re

VERSION = "0.2.0"


def release_of(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall("[0-9]{1,9}", version)))


def is_newer(version: str) -> bool:
    return release_of(version) > release_of(VERSION)
