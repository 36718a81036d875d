"""The real devices of this machine, opened in the test's own process."""

from contextlib import contextmanager
from functools import cache

import pytest

from nodeproof import devices
from nodeproof.devices import host_survey
from nodeproof.model.errors import DeviceError


@cache
def find_device(name):
    backend = name.partition(":")[0]
    try:
        found = host_survey.survey() if backend == "host" else devices.survey(backend)
    except (DeviceError, ImportError):
        return None
    return next((info for info in found if info.name == name), None)


@contextmanager
def opened(name):
    info = find_device(name)
    if info is None:
        pytest.skip(f"there is no {name}")
    device = devices.open_device(info)
    yield device
    device.close()


def flip_last_byte(queue, buffer, size_bytes):
    (byte,) = queue.read(buffer, size_bytes - 1, 1)
    queue.write(buffer, size_bytes - 1, bytes([byte ^ 1]))
