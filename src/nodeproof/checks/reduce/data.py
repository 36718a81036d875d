"""What a device writes into the array, 64 bits at a time. golden.py makes the same by itself."""

import struct
from collections.abc import Callable

from nodeproof.checks.reduce.model import Dtype, Fill
from nodeproof.kernels.formulas import mix
from nodeproof.kernels.trace import Value

_ONES: dict[Dtype, bytes] = {
    "int32": struct.pack("=2i", 1, 1),
    "int64": struct.pack("=q", 1),
    "float32": struct.pack("=2f", 1, 1),
    "float64": struct.pack("=d", 1),
}
_SIGNS_AND_FRACTIONS = {"float32": 0x807FFFFF807FFFFF, "float64": 0x800FFFFFFFFFFFFF}


def formula_for(dtype: Dtype, fill: Fill) -> Callable[[Value, Value], Value]:
    (ones,) = struct.unpack("=Q", _ONES[dtype])

    def values(index: Value, key: Value) -> Value:
        bits: Value = mix(index + key) if fill == "random" else index & 0
        if fill == "ones":
            bits = bits | ones
        elif dtype == "int64":
            # Wider than 32 bits, yet 2^63 is over 50 standard deviations of the largest sum.
            bits = (bits >> 23) - 2**40
        elif dtype in _SIGNS_AND_FRACTIONS:
            # Magnitudes from 1 to 2: no element is small enough to hide in the rounding.
            bits = (bits & _SIGNS_AND_FRACTIONS[dtype]) | ones
        return bits

    return values
