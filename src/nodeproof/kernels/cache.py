"""Compiled code on disk. The cache only saves time: whatever is wrong with it, we compile."""

import hashlib
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import platformdirs

from nodeproof.kernels import run_store
from nodeproof.model.files import write_atomically

_DIGEST_BYTES = 32


def _folder() -> Path | None:
    if chosen := os.environ.get("NODEPROOF_CACHE_DIR"):
        return Path(chosen)
    try:
        return platformdirs.user_cache_path("nodeproof")
    except RuntimeError:  # The user has no home.
        return None


def private_folder(name: str) -> Path | None:
    """A folder for a driver's own cache, that we can write and no other user can."""
    for find_parent in (_folder, tempfile.gettempdir):
        with suppress(OSError):  # On a full disk there is not even a temporary folder.
            if parent := find_parent():
                folder = Path(parent, f"nodeproof-{name}-{os.geteuid()}")
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                if folder.lstat().st_uid == os.geteuid() and os.access(folder, os.W_OK):
                    return folder
    return None


def _digest(name: str, code: bytes) -> bytes:
    return hashlib.sha256(name.encode() + code).digest()


def cached(compile_code: Callable[[], bytes], source: str, target: str, compiler: str) -> bytes:
    # With the user in the key, those who share a folder never replace each other's files.
    key = "\0".join((source, target, compiler, str(os.geteuid())))
    if (folder := _folder()) is None:
        return run_store.once(key, compile_code)
    path = folder / hashlib.sha256(key.encode()).hexdigest()
    with suppress(OSError), path.open("rb") as file:
        digest, code = file.read(_DIGEST_BYTES), file.read()
        # This code will run, perhaps as root: take it only from our own user, and only whole.
        if os.fstat(file.fileno()).st_uid == os.geteuid() and digest == _digest(path.name, code):
            return code
    code = run_store.once(key, compile_code)
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        write_atomically(path, _digest(path.name, code) + code, mode=0o600)
    return code
