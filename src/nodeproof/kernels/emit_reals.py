"""Traced real arithmetic as C or LLVM IR. The caller says how to load and store."""

import struct
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from nodeproof.kernels.reals import Compute, Load, Operand, Statement, Store, Use

Precision = Literal["double", "float"]
BYTES: dict[Precision, int] = {"double": 8, "float": 4}

_C_SIGNS = {"add": "+", "mul": "*", "div": "/"}
_INTRINSICS = {"fma": "fmuladd", "sqrt": "sqrt", "copysign": "copysign"}


def _rounded(value: float, precision: Precision) -> float:
    return value if precision == "double" else float(struct.unpack("f", struct.pack("f", value))[0])


def c_operand(operand: Operand, precision: Precision) -> str:
    if isinstance(operand, Use):
        return f"{'-' if operand.negated else ''}t{operand.number}"
    return repr(_rounded(operand, precision)) + ("f" if precision == "float" else "")


def c_lines(
    statements: Iterable[Statement],
    precision: Precision,
    load: Callable[[Load], tuple[list[str], str]],
    store: Callable[[int, str], list[str]],
) -> Iterator[str]:
    """`load` gives any lines that it needs first, and an expression."""
    for statement in statements:
        if isinstance(statement, Store):
            yield from store(statement.component, c_operand(statement.operand, precision))
            continue
        if isinstance(statement, Load):
            before, value = load(statement)
            yield from before
        else:
            operands = [c_operand(operand, precision) for operand in statement.operands]
            value = f"MATH_{precision}({statement.operator})({', '.join(operands)})"
            if statement.operator in _C_SIGNS:
                value = f" {_C_SIGNS[statement.operator]} ".join(operands)
        yield f"const {precision} t{statement.number} = {value};"


@dataclass(frozen=True)
class Vector:
    """The IR type of one number for each of several events. One lane is a plain scalar."""

    precision: Precision
    lanes: int

    def __str__(self) -> str:
        return self.precision if self.lanes == 1 else f"<{self.lanes} x {self.precision}>"

    @property
    def size_bytes(self) -> int:
        return self.lanes * BYTES[self.precision]

    def constant(self, value: float) -> str:
        bits = "0x" + struct.pack(">d", _rounded(value, self.precision)).hex()
        return bits if self.lanes == 1 else f"splat ({self.precision} {bits})"

    def intrinsic(self, name: str) -> str:
        lanes = f"v{self.lanes}" if self.lanes > 1 else ""
        return f"@llvm.{name}.{lanes}f{8 * BYTES[self.precision]}"


def llvm_lines(
    statements: Iterable[Statement],
    vector: Vector,
    source_of: Callable[[Load], tuple[list[str], str, int]],
    target_of: Callable[[int], tuple[list[str], str, int]],
) -> Iterator[str]:
    """Each function gives any lines that it needs first, a pointer, and an offset in numbers."""
    negations: set[int] = set()

    def operands_of(operands: Iterable[Operand]) -> tuple[list[str], list[str]]:
        uses = [use for use in operands if isinstance(use, Use)]
        new = {use.number for use in uses if use.negated} - negations
        negations.update(new)
        return [f"%n{number} = fneg {vector} %t{number}" for number in sorted(new)], [
            f"%{'tn'[use.negated]}{use.number}" if isinstance(use, Use) else vector.constant(use)
            for use in operands
        ]

    def compute(statement: Compute, operands: list[str]) -> str:
        if statement.operator not in _INTRINSICS:
            return f"f{statement.operator} {vector} {', '.join(operands)}"
        typed = ", ".join(f"{vector} {operand}" for operand in operands)
        return f"call {vector} {vector.intrinsic(_INTRINSICS[statement.operator])}({typed})"

    aligned = f"align {vector.size_bytes}"
    for statement in statements:
        if isinstance(statement, Load):
            before, pointer, offset = source_of(statement)
            yield from before
            yield f"%a{statement.number} = getelementptr {vector}, ptr {pointer}, i64 {offset}"
            yield f"%t{statement.number} = load {vector}, ptr %a{statement.number}, {aligned}"
        elif isinstance(statement, Store):
            first, (value,) = operands_of([statement.operand])
            before, pointer, offset = target_of(statement.component)
            yield from (*first, *before)
            yield f"%s{statement.component} = getelementptr {vector}, ptr {pointer}, i64 {offset}"
            yield f"store {vector} {value}, ptr %s{statement.component}, {aligned}"
        else:
            before, operands = operands_of(statement.operands)
            yield from (*before, f"%t{statement.number} = {compute(statement, operands)}")
