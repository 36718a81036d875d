"""Keys for test data. A run's seed gives them all, so any run can be repeated."""

import hashlib


def key_for(seed: int, *purpose: object) -> int:
    digest = hashlib.sha256(" ".join(map(str, (seed, *purpose))).encode()).digest()
    return int.from_bytes(digest[:8], "little")
