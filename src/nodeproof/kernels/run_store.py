"""What one process of a run has worked out, for all its others: code, tables and references.

It is one file in memory, which every worker inherits and only appends to. So it needs no disk, and
nothing is left behind. Like the compile cache it only saves time: what is missing is made again.
"""

import ctypes
import fcntl
import hashlib
import os
import struct
import time
from collections.abc import Callable
from contextlib import suppress

VARIABLE = "NODEPROOF_RUN_STORE"

# The key's digest, the value's digest, and the value's length.
_HEADER = struct.Struct("=32s32sQ")
# A maker that takes longer may have been stopped.
_LONGEST_WAIT_S = 20.0
_POLL_S = 0.005


def create() -> int | None:
    # Conda's Pythons have no os.memfd_create.
    descriptor: int = ctypes.CDLL(None).memfd_create(b"nodeproof-run", 1)
    if descriptor < 0:
        return None
    fcntl.fcntl(descriptor, fcntl.F_SETFL, os.O_APPEND)
    return descriptor


def _descriptor() -> int | None:
    return int(os.environ[VARIABLE]) if VARIABLE in os.environ else None


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()


def _byte_of(key: str) -> int:
    """The kernel frees a lock on it when its holder dies."""
    return int.from_bytes(_digest(key.encode())[:7])


def claim(key: str) -> bool:
    """True for one living process of the run."""
    if (store := _descriptor()) is not None:
        try:
            fcntl.lockf(store, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, _byte_of(key))
        except OSError:
            return False
    return True


def _find(store: int, key: str) -> bytes | None:
    wanted, offset = _digest(key.encode()), 0
    while len(header := os.pread(store, _HEADER.size, offset)) == _HEADER.size:
        name, digest, size_bytes = _HEADER.unpack(header)
        offset += _HEADER.size
        if offset + size_bytes > os.fstat(store).st_size:
            break
        if name == wanted and _digest(value := os.pread(store, size_bytes, offset)) == digest:
            return value
        offset += size_bytes
    return None


def once(key: str, make: Callable[[], bytes]) -> bytes:
    """Waits for a process that is making it already."""
    if (store := _descriptor()) is None:
        return make()
    deadline = time.monotonic() + _LONGEST_WAIT_S
    while not (is_ours := claim(key)) and time.monotonic() < deadline:
        time.sleep(_POLL_S)
    try:
        if (value := _find(store, key)) is None:
            value = make()
            with suppress(OSError):
                os.write(
                    store, _HEADER.pack(_digest(key.encode()), _digest(value), len(value)) + value
                )
        return value
    finally:
        if is_ours:
            fcntl.lockf(store, fcntl.LOCK_UN, 1, _byte_of(key))
