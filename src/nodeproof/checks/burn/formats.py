"""Number formats, and the bits that make their test data."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nodeproof.checks.burn.model import Data, Precision


class Format(NamedTuple):
    size_bytes: int
    mantissa_bits: int
    # Exact data are whole numbers of this many bits, so that no partial sum is ever rounded.
    exact_bits: int

    def _repeated(self, bits: int) -> int:
        number = bits.to_bytes(self.size_bytes, "little")
        return int.from_bytes(number * (8 // self.size_bytes), "little")

    def pattern(self, data: Data) -> tuple[int, int]:
        """Of 64 bits of such numbers: which bits are random, and the others."""
        sign = 1 << 8 * self.size_bytes - 1
        bias = (sign >> self.mantissa_bits + 1) - 1
        if data == "exact":
            fraction_bits = self.exact_bits - 1
            random = (1 << fraction_bits) - 1 << self.mantissa_bits - fraction_bits
            exponent = bias + fraction_bits
        else:
            # From 1/8 to 2: the exponent's two lowest bits vary too.
            random, exponent = (4 << self.mantissa_bits) - 1, bias - 3
        return self._repeated(sign | random), self._repeated(exponent << self.mantissa_bits)

    def exponent_masks(self) -> tuple[int, int]:
        """Of the two 32-bit numbers in 64 bits, or twice of the one. All set is NaN or infinity."""
        mask = (1 << 8 * self.size_bytes - 1) - (1 << self.mantissa_bits)
        return mask, mask << 64 - 8 * self.size_bytes

    def numbers(self, content: bytes) -> NDArray[Any]:
        if self.size_bytes == 2:
            return (np.frombuffer(content, np.uint16).astype(np.uint32) << 16).view(np.float32)
        return np.frombuffer(content, f"f{self.size_bytes}")


_FLOAT, _DOUBLE = Format(4, 23, 5), Format(8, 52, 19)
# Of inputs, and of outputs.
FORMATS: dict[Precision, tuple[Format, Format]] = {
    "bf16": (Format(2, 7, 5), _FLOAT),
    "tf32": (_FLOAT, _FLOAT),
    "fp32": (_FLOAT, _FLOAT),
    "fp64": (_DOUBLE, _DOUBLE),
}
