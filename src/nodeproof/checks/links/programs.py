"""The kernels that copy, and that chase pointers."""

from dataclasses import replace
from functools import partial

from nodeproof.kernels.emit_llvm import load_arguments
from nodeproof.kernels.program import Program, template
from nodeproof.kernels.trace import MASK, Value

LINE_BYTES = 128
_MULTIPLIER = 0x5851F42D4C957F2D


def _program(name: str, buffers: str, numbers: str) -> Program:
    source = partial(template, "nodeproof.checks.links.kernels")
    llvm = partial(source, f"{name}.ll", load_arguments=load_arguments(buffers, numbers))
    return Program((name,), partial(source, f"{name}.c"), llvm)


COPY = replace(
    _program("copy", "target source", "first count"), items_per_thread=4, items_per_call=2**14
)
CHASE = replace(_program("chase", "lines sum", "mask steps"), threads=1)


def next_line(index: Value, key: Value) -> Value:
    """A linear congruential step: modulo any power of two, one cycle through every line."""
    return (index >> 4) * _MULTIPLIER + (key | 1)


def sum_of_walk(key: int, lines: int, steps: int) -> int:
    value = total = 0
    for _ in range(steps):
        value = (value % lines * _MULTIPLIER + (key | 1)) & MASK
        total += value
    return total & MASK
