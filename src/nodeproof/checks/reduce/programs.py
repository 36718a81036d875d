"""The kernels, and the two counters that a run adds its sum to.

Groups finish in any order. So a group adds floats in a fixed order, and hands its sum over in
fixed point: integer additions give the same bits whichever comes first.
"""

import struct
from collections.abc import Callable
from fractions import Fraction
from functools import partial

from nodeproof.checks.reduce.model import ELEMENT_BYTES, Dtype, Fill, ReducePlan, is_float
from nodeproof.kernels.emit_llvm import load_arguments
from nodeproof.kernels.formulas import mix
from nodeproof.kernels.program import Program, template
from nodeproof.kernels.trace import Value
from nodeproof.model.quantities import WORD_BYTES

# The most tiles that one group takes. Short groups keep all cores busy to the end.
MOST_ROUNDS = 8
# The counters' units are 2^-20 and 2^-52. No element has a finer bit, so nothing is lost.
_COARSE_BITS, _FINE_BITS = 20, 32
# No element passes through more additions on its way to the counters. The host's is the longest
# way: MOST_ROUNDS tiles of 512 steps, then its lanes and its last elements.
_MOST_ADDITIONS = 2**13
_STEP_BYTES = 64

_C_TYPES = {"int32": "int", "int64": "long", "float32": "float", "float64": "double"}
_IR_TYPES = {"int32": "i32", "int64": "i64", "float32": "float", "float64": "double"}
_IR_WIDEN = {"int32": "sext", "int64": "bitcast", "float32": "fpext", "float64": "bitcast"}
_ARGUMENTS = load_arguments("data totals", "run count rounds")
_ONES: dict[Dtype, bytes] = {
    "int32": struct.pack("=2i", 1, 1),
    "int64": struct.pack("=q", 1),
    "float32": struct.pack("=2f", 1, 1),
    "float64": struct.pack("=d", 1),
}
_SIGNS_AND_FRACTIONS = {"float32": 0x807FFFFF807FFFFF, "float64": 0x800FFFFFFFFFFFFF}
_source = partial(template, "nodeproof.checks.reduce.kernels")


def formula_for(dtype: Dtype, fill: Fill) -> Callable[[Value, Value], Value]:
    """What a device writes into the array, 64 bits at a time. golden.py makes its own copy."""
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


def per_word(dtype: Dtype) -> int:
    return WORD_BYTES // ELEMENT_BYTES[dtype]


def tuned(dtype: Dtype) -> Program:
    """An item is `rounds` words."""
    real = is_float(dtype)
    shared = {"PER_WORD": per_word(dtype), "COARSE": 2.0**_COARSE_BITS, "FINE": 2.0**_FINE_BITS}
    c = partial(_source, "tuned.c", element=_C_TYPES[dtype], IS_FLOAT=int(real), **shared)
    llvm = partial(
        _source,
        "tuned.ll",
        arguments=_ARGUMENTS,
        element=_IR_TYPES[dtype],
        widen=_IR_WIDEN[dtype],
        total="double" if real else "i64",
        add="fadd" if real else "add",
        kind="real" if real else "whole",
        LANES=_STEP_BYTES // ELEMENT_BYTES[dtype],
        **shared,
    )
    return Program(("tuned",), c, llvm, items_per_thread=4, items_per_call=2**12)


def naive(dtype: Dtype) -> Program:
    """An item is an element."""
    c = partial(_source, "naive.c", element=_C_TYPES[dtype])
    holes = {"arguments": _ARGUMENTS, "element": _IR_TYPES[dtype], "widen": _IR_WIDEN[dtype]}
    return Program(("naive",), c, partial(_source, "naive.ll", **holes), items_per_call=2**14)


def sum_of(dtype: Dtype, coarse: int, fine: int) -> int | float:
    """From what a run added to its counters, modulo 2^64."""
    coarse, fine = ((counter + 2**63) % 2**64 - 2**63 for counter in (coarse, fine))
    if not is_float(dtype):
        return coarse
    return float(Fraction((coarse << _FINE_BITS) + fine, 2 ** (_COARSE_BITS + _FINE_BITS)))


def bound(plan: ReducePlan) -> float:
    """Additions times roundoff times the sum of magnitudes. A group's floats fit a double whole."""
    rounds_off = plan.dtype == "float64" and plan.fill == "random"
    return _MOST_ADDITIONS * 2.0**-53 * 2 * plan.elements if rounds_off else 0.0
