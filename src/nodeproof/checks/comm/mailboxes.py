"""A rank's buffers. Each message is a block, whose data come from a key of its own."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nodeproof.checks.comm.model import LARGE_BYTES
from nodeproof.devices.payload import Payloads, noise
from nodeproof.devices.protocol import Buffer, Device
from nodeproof.kernels.formulas import mix
from nodeproof.kernels.trace import Value
from nodeproof.model.quantities import WORD_BYTES
from nodeproof.model.wrong_data import WrongData

Keys = NDArray[np.uint64]
Formula = Callable[[Any, Any], Any]


def terms(index: Value, key: Value) -> Value:
    """Two float32: the one in the key's low half, times a random sign and a power of two.

    Ranks that share the key's high half share those factors, so the sum of their whole numbers
    is exact in any order, and is this same formula of the sum.
    """
    factors = mix(index + (key >> 32 << 32)) & 0x87800000_87800000
    return (key & 0xFFFF_FFFF) * 0x1_0000_0001 + factors


class Arrival(NamedTuple):
    """Which blocks were wrong, and how the first was."""

    blocks: list[int]
    first: WrongData


def _blocks(formula: Formula, keys: Keys, size: int) -> NDArray[np.uint8]:
    values = formula(np.arange(-(-size // 8), dtype=np.uint64), keys[:, None])
    return np.asarray(values).view(np.uint8)[:, :size]


def _compare(
    seen: NDArray[np.uint8], due: NDArray[np.uint8], stale: NDArray[np.uint8]
) -> WrongData:
    seen, due, stale = (
        np.pad(block, (0, -len(block) % WORD_BYTES)).reshape(-1, WORD_BYTES)
        for block in (seen, due, stale)
    )
    wrong = (seen != due).any(axis=1)
    untouched = wrong & (seen == stale).all(axis=1)
    return WrongData(
        words=len(seen),
        wrong=int(wrong.sum()),
        untouched=int(untouched.sum()),
        zero=int((wrong & ~untouched & ~seen.any(axis=1)).sum()),
        first_offset=WORD_BYTES * int(wrong.argmax()),
    )


class Mailboxes:
    """Large blocks are made and checked by the device's kernels. Small ones may have any length."""

    def __init__(self, device: Device, size_bytes: int) -> None:
        self.size_bytes = size_bytes
        self.outbox, self.inbox, self.notes = map(device.allocate, (size_bytes, size_bytes, 128))
        self._device = device
        formulas: tuple[Formula, ...] = (noise, terms)
        self._payloads = {formula: Payloads(device, formula) for formula in formulas}
        self._queue = self._payloads[noise].queue
        self._queue.write(self.notes, 0, bytes(128))

    def lay(self, box: Buffer, formula: Formula, keys: Keys, size: int) -> None:
        # The compiled loops trust their slots.
        assert len(keys) * size <= box.size_bytes
        if size >= LARGE_BYTES:
            for number, key in enumerate(keys.tolist()):
                self._payloads[formula].fill(box.at(number * size, size), key)
            self._payloads[formula].queue.finish()
        elif len(keys):
            self._queue.write(box, 0, _blocks(formula, keys, size).tobytes())

    def check(self, formula: Formula, keys: Keys, stale_keys: Keys, size: int) -> Arrival | None:
        if size >= LARGE_BYTES:
            found = {
                number: self._payloads[formula].check(self.inbox.at(number * size, size), *pair)
                for number, pair in enumerate(zip(keys.tolist(), stale_keys.tolist(), strict=True))
            }
            wrong = {number: one for number, one in found.items() if one}
            return Arrival(list(wrong), wrong[min(wrong)]) if wrong else None
        if not len(keys):
            return None
        seen = np.frombuffer(self._queue.read(self.inbox, 0, len(keys) * size), np.uint8)
        due = _blocks(formula, keys, size)
        blocks = np.flatnonzero((seen.reshape(-1, size) != due).any(axis=1)).tolist()
        if not blocks:
            return None
        first, stale = blocks[0], _blocks(formula, stale_keys[blocks[:1]], size)[0]
        return Arrival(blocks, _compare(seen.reshape(-1, size)[first], due[first], stale))

    def release(self) -> None:
        for buffer in (self.outbox, self.inbox, self.notes):
            self._device.release(buffer)
