"""The array and its exact sum, by numpy alone. It shares no code with the kernels."""

import time
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nodeproof.checks.reduce.model import ELEMENT_BYTES, ReducePlan, is_float

# 64-bit values in a slice. Its work arrays stay in a core's cache.
_SLICE = 2**15
_SLICES_PER_REPORT = 1024
_MIXER = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, None))


class Golden(NamedTuple):
    value: int | float
    seconds: float


def slices(plan: ReducePlan, key: int, elements: int) -> Iterator[NDArray[Any]]:
    """The first `elements` of the array. Each slice overwrites the one before."""
    steps = np.arange(_SLICE, dtype=np.uint64)
    bits, shifted = np.empty_like(steps), np.empty_like(steps)
    values = bits.view(plan.dtype)
    values[:] = 1
    # The exponent of 1.0 is all of its field but the top bit.
    one = bits[0]
    exponent = one | one << np.uint64(1)
    for number, first in enumerate(range(0, elements, len(values))):
        if plan.fill == "random":
            np.add(steps, np.uint64((key + number * _SLICE) % 2**64), out=bits)
            for shift, factor in _MIXER:
                bits ^= np.right_shift(bits, np.uint64(shift), out=shifted)
                if factor:
                    bits *= np.uint64(factor)
            if plan.dtype == "int64":
                bits >>= np.uint64(23)
                values -= 2**40
            elif is_float(plan.dtype):
                bits &= ~exponent
                bits |= one
        yield values[: elements - first]


def _exact_sum(values: NDArray[Any]) -> int | Fraction:
    if values.dtype.kind == "i":
        return int(values.sum(dtype=np.int64))
    # Doubles add a slice of floats without rounding, and so they do each half of a double.
    high = values.astype(np.float32, copy=False)
    total = Fraction(float(high.sum(dtype=np.float64)))
    return total if high is values else total + Fraction(float((values - high).sum()))


def golden_sum(plan: ReducePlan, key: int, on_progress: Callable[[float], None]) -> Golden:
    total: int | Fraction = 0
    seconds = 0.0
    per_slice = 8 * _SLICE // ELEMENT_BYTES[plan.dtype]
    for number, values in enumerate(slices(plan, key, plan.elements)):
        if number % _SLICES_PER_REPORT == 0:
            on_progress(number * per_slice / plan.elements)
        started = time.perf_counter()
        total += _exact_sum(values)
        seconds += time.perf_counter() - started
    return Golden(float(total) if is_float(plan.dtype) else int(total), seconds)
