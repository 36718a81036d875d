"""The data that transfers carry, on every back end."""

import numpy as np
import pytest

from nodeproof.devices.payload import Payloads, noise
from nodeproof.model.errors import DeviceError
from nodeproof.model.wrong_data import WrongData


@pytest.fixture(scope="module")
def payloads(device):
    payloads = Payloads(device)
    yield payloads
    payloads.close()


def values(words, key):
    return noise(np.arange(2 * words, dtype=np.uint64), np.uint64(key)).reshape(-1, 2)


@pytest.mark.parametrize("words", [1, 3, 4, 1027, 2**14 + 5, 2**16])
def test_wrong_words_are_counted_and_told_apart(device, payloads, words):
    buffer = device.allocate(16 * words)
    payloads.fill(buffer, 2**64 - 5)
    sent = values(words, 2**64 - 5)
    assert payloads.queue.read(buffer, 0, 16 * words) == sent.tobytes()
    assert payloads.check(buffer, 2**64 - 5, stale_key=9) is None

    places = sorted({words // 3, words // 2, words - 1})
    for place, spoilt in zip(
        places, (sent ^ np.array([0, 1], np.uint64), values(words, 9), 0 * sent), strict=False
    ):
        payloads.queue.write(buffer, 16 * place, spoilt[place].tobytes())
    count = len(places)
    expected = WrongData(
        words=words,
        wrong=count,
        untouched=+(count > 1),
        zero=+(count > 2),
        first_offset=16 * places[0],
    )
    assert payloads.check(buffer, 2**64 - 5, stale_key=9) == expected
    device.release(buffer)


def test_a_check_that_never_ran_proves_nothing(device, payloads, monkeypatch):
    buffer = device.allocate(4096)
    monkeypatch.setattr(payloads.queue, "launch", lambda launches: None)
    with pytest.raises(DeviceError, match="checked 0 of 256"):
        payloads.check(buffer, 1, 2)
    device.release(buffer)
