"""The check of what a rank received."""

import numpy as np
import pytest

from nodeproof.checks.comm.mailboxes import Mailboxes
from nodeproof.checks.comm.model import LARGE_BYTES
from nodeproof.devices.payload import noise
from support.devices import flip_last_byte


@pytest.mark.parametrize("size", [1, 100, LARGE_BYTES])
@pytest.mark.parametrize("device", ["host"], indirect=True)
def test_the_last_byte_of_the_last_message_is_verified(device, size):
    boxes, queue = Mailboxes(device, 3 * LARGE_BYTES), device.queue()
    keys = np.array([11, 22, 33], np.uint64) << 32
    boxes.lay(boxes.inbox, noise, keys, size)
    assert boxes.check(noise, keys, ~keys, size) is None
    flip_last_byte(queue, boxes.inbox, 3 * size)
    queue.finish()
    arrival = boxes.check(noise, keys, ~keys, size)
    boxes.release()
    assert arrival and arrival.blocks == [2]
    assert (arrival.first.wrong, arrival.first.first_offset) == (1, (size - 1) // 16 * 16)
