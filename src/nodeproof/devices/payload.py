"""The data that transfers carry: made from a key, and checked by the device that holds them."""

import struct
from collections.abc import Callable
from functools import partial

from nodeproof.devices.protocol import Buffer, Device, Launch
from nodeproof.kernels.emit_c import c_function
from nodeproof.kernels.emit_llvm import llvm_function, load_arguments, splat_function
from nodeproof.kernels.formulas import mix
from nodeproof.kernels.program import Program, template
from nodeproof.kernels.trace import Value, trace
from nodeproof.model.errors import DeviceError
from nodeproof.model.quantities import WORD_BYTES
from nodeproof.model.wrong_data import WrongData

_FIELDS = ("CHECKED", "WRONG", "UNTOUCHED", "ZERO", "NOT_FIRST")
_LAYOUT = {name: place for place, name in enumerate(_FIELDS)} | {"FIELDS": len(_FIELDS)}
_TALLY = struct.Struct(f"={len(_FIELDS)}I")
_source = partial(template, "nodeproof.devices", **_LAYOUT)


def noise(index: Value, key: Value) -> Value:
    return mix(index + key)


def program_for(formula: Callable[[Value, Value], Value]) -> Program:
    def c() -> str:
        return c_function("pattern", trace(formula)) + _source("payload.c")

    def llvm() -> str:
        fill = load_arguments("data", "count key")
        check = load_arguments("data total", "count key stale_key")
        loops = _source("payload.ll", fill_arguments=fill, check_arguments=check)
        return splat_function(8) + llvm_function("pattern", trace(formula), 8) + loops

    return Program(("fill", "check"), c, llvm, items_per_thread=4, items_per_call=2**14)


class Payloads:
    """Works on whole buffers of under 64 GiB, whose 64-bit values are `formula(index, key)`."""

    def __init__(self, device: Device, formula: Callable[[Value, Value], Value] = noise) -> None:
        self._device = device
        self._kernels = device.build(program_for(formula))
        self.queue = device.queue()
        self._tally = device.allocate(_TALLY.size)

    def fill(self, buffer: Buffer, key: int) -> None:
        """Queues the work; `queue.finish()` waits for it."""
        words = buffer.size_bytes // WORD_BYTES
        self.queue.launch([Launch(self._kernels["fill"], words, (buffer, words, key))])

    def check(self, buffer: Buffer, key: int, stale_key: int) -> WrongData | None:
        """`stale_key` is that of what the buffer held before the transfer."""
        words = buffer.size_bytes // WORD_BYTES
        self.queue.write(self._tally, 0, bytes(_TALLY.size))
        arguments = (buffer, self._tally, words, key, stale_key)
        self.queue.launch([Launch(self._kernels["check"], words, arguments)])
        tally = _TALLY.unpack(self.queue.read(self._tally, 0, _TALLY.size))
        checked, wrong, untouched, zero, not_first = tally
        if checked != words:
            raise DeviceError(f"{self._device.info.name} checked {checked:,} of {words:,} words")
        first_offset = WORD_BYTES * (~not_first % 2**32)
        found = WrongData(
            words=words, wrong=wrong, untouched=untouched, zero=zero, first_offset=first_offset
        )
        return found if wrong else None

    def close(self) -> None:
        self._device.release(self._tally)
