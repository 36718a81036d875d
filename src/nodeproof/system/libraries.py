"""Finds shared libraries without loading them, so that the parent may ask."""

import ctypes
import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path

from nodeproof.system.files import at, read_text


def loader_folders(name: str) -> list[Path]:
    """Where the dynamic loader would look for a library whose file name starts so."""
    folders = [Path(entry) for entry in os.environ.get("LD_LIBRARY_PATH", "").split(":") if entry]
    # The loader's cache holds each library's path as a plain string.
    cached = re.findall(rf"\0(/[^\0]*)/{re.escape(name)}", read_text(at("/etc/ld.so.cache")))
    return folders + [at(folder) for folder in cached]


def find_library(name: str, wheel_folders: Iterable[str], variables: Iterable[str]) -> Path | None:
    """The site's choice by these variables, then the loader's, then a wheel's."""
    roots = [Path(root) for root in map(os.environ.get, variables) if root]
    folders = [root / lib for root in roots for lib in ("lib", "lib64")] + loader_folders(name)
    folders += [Path(entry) / folder for folder in wheel_folders for entry in sys.path]
    return next((folder / name for folder in folders if os.access(folder / name, os.R_OK)), None)


def address_of(library: ctypes.CDLL, function: str) -> int:
    return ctypes.cast(library[function], ctypes.c_void_p).value or 0
