"""pyopencl, set up for a node where home may be read-only, and its errors as ours."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from nodeproof.kernels.cache import private_folder
from nodeproof.model.errors import DeviceError, OutOfMemoryError

# Drivers keep their own caches. pyopencl's takes a lock, and a stale one stalls for a minute.
os.environ["PYOPENCL_NO_CACHE"] = "1"
if folder := private_folder("pocl"):
    os.environ.setdefault("POCL_CACHE_DIR", str(folder))

import pyopencl as cl  # noqa: E402

__all__ = ["cl", "translated"]


@contextmanager
def translated() -> Iterator[None]:
    try:
        yield
    except cl.Error as error:
        status = cl.status_code
        full = (status.MEM_OBJECT_ALLOCATION_FAILURE, status.OUT_OF_HOST_MEMORY)
        kind = OutOfMemoryError if error.code in full else DeviceError
        raise kind(str(error)) from None
