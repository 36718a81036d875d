"""Runs a plain Python formula on stand-in values, and records the operations that it makes."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

MASK = 2**64 - 1

Operator = Literal["+", "-", "*", "&", "|", "^", "<<", ">>"]
# A parameter's or an earlier operation's name, or a constant.
Operand = str | int


class Operation(NamedTuple):
    operator: Operator
    left: Operand
    right: Operand


def _binary(operator: Operator, swap: bool = False) -> Callable[["Value", "Value | int"], "Value"]:
    def apply(self: "Value", other: "Value | int") -> "Value":
        operands = (self.name, other.name if isinstance(other, Value) else other & MASK)
        operation = Operation(operator, *(operands[::-1] if swap else operands))
        # The same operation on the same operands is recorded once.
        name = self.operations.setdefault(operation, f"t{len(self.operations)}")
        return Value(name, self.operations)

    return apply


@dataclass(frozen=True, eq=False)
class Value:
    """An unsigned 64-bit integer that wraps. A shift must be by less than 64."""

    name: str
    operations: dict[Operation, str]

    __add__, __radd__ = _binary("+"), _binary("+", swap=True)
    __sub__, __rsub__ = _binary("-"), _binary("-", swap=True)
    __mul__, __rmul__ = _binary("*"), _binary("*", swap=True)
    __and__, __rand__ = _binary("&"), _binary("&", swap=True)
    __or__, __ror__ = _binary("|"), _binary("|", swap=True)
    __xor__, __rxor__ = _binary("^"), _binary("^", swap=True)
    __lshift__, __rlshift__ = _binary("<<"), _binary("<<", swap=True)
    __rshift__, __rrshift__ = _binary(">>"), _binary(">>", swap=True)

    def __invert__(self) -> "Value":
        return self ^ MASK

    def __bool__(self) -> bool:
        raise TypeError("a formula cannot branch on a traced value")

    def __eq__(self, other: object) -> bool:
        raise TypeError("a formula cannot compare traced values")


@dataclass(frozen=True)
class Trace:
    parameters: tuple[str, ...]
    operations: dict[Operation, str]
    result: str


def trace(formula: Callable[..., Value]) -> Trace:
    parameters = tuple(inspect.signature(formula).parameters)
    operations: dict[Operation, str] = {}
    result = formula(*(Value(name, operations) for name in parameters))
    return Trace(parameters, operations, result.name)
