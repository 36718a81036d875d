"""Compiled routines that only call C functions, written as Python.

Every value is a 64-bit integer, which the 64-bit ABIs pass just as they pass a pointer or an int.
Each routine takes the communicator first: an array of named 64-bit fields. It returns 0, or the
first error that a call gave.
"""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from llvmlite import ir

_I32, _I64 = ir.IntType(32), ir.IntType(64)


def _raw(value: "Int | int") -> Any:
    return value.raw if isinstance(value, Int) else _I64(value)


def _arithmetic(name: str) -> Callable[["Int", "Int | int"], "Int"]:
    return lambda self, other: Int(self.builder, getattr(self.builder, name)(self.raw, _raw(other)))


class Int:
    def __init__(self, builder: Any, raw: Any) -> None:
        self.builder, self.raw = builder, raw

    __add__, __sub__, __mul__ = _arithmetic("add"), _arithmetic("sub"), _arithmetic("mul")
    __rshift__, __xor__ = _arithmetic("lshr"), _arithmetic("xor")

    def above(self, other: "Int | int") -> "Int":
        """1 or 0. As unsigned, so a negative number is above any limit."""
        above = self.builder.icmp_unsigned(">", self.raw, _raw(other))
        return Int(self.builder, self.builder.zext(above, _I64))

    def choose(self, yes: "Int | int", no: "Int | int") -> "Int":
        return Int(self.builder, self.builder.select(self.is_set(), _raw(yes), _raw(no)))

    def is_set(self) -> Any:
        return self.builder.icmp_unsigned("!=", self.raw, _I64(0))


class Body:
    """The routine being written."""

    def __init__(self, function: Any, fields: Sequence[str]) -> None:
        self._builder = ir.IRBuilder(function.append_basic_block())
        self._fields = fields
        self.communicator, *self.parameters = (Int(self._builder, raw) for raw in function.args)

    def _pointer(self, address: Int, kind: Any) -> Any:
        return self._builder.inttoptr(address.raw, kind.as_pointer())

    def load(self, array: Int, index: Int | int) -> Int:
        return Int(self._builder, self._builder.load(self._pointer(array + index * 8, _I64)))

    def __getitem__(self, field: str) -> Int:
        return self.load(self.communicator, self._fields.index(field))

    def call(self, field: str, *arguments: Int | int) -> None:
        """Calls the function whose address is in a field, and returns its error if it gives one."""
        function = self._pointer(self[field], ir.FunctionType(_I32, [_I64] * len(arguments)))
        code = self._builder.call(function, [_raw(argument) for argument in arguments])
        with self._builder.if_then(self._builder.icmp_signed("!=", code, _I32(0)), likely=False):
            self._builder.ret(code)

    def store_time(self, clock: str, address: Int) -> None:
        """Calls a function that returns a double."""
        function = self._pointer(self[clock], ir.FunctionType(ir.DoubleType(), []))
        now = self._builder.call(function, [])
        self._builder.store(now, self._pointer(address, ir.DoubleType()))

    def give(self, code: int) -> None:
        self._builder.ret(_I32(code))

    @contextmanager
    def when(self, condition: Int) -> Iterator[None]:
        with self._builder.if_then(condition.is_set()):
            yield

    @contextmanager
    def repeat(self, count: Int) -> Iterator[Int]:
        builder, before = self._builder, self._builder.block
        head, inside, after = (builder.append_basic_block() for _ in range(3))
        builder.branch(head)
        builder.position_at_end(head)
        number = builder.phi(_I64)
        number.add_incoming(_I64(0), before)
        builder.cbranch(builder.icmp_unsigned("<", number, count.raw), inside, after)
        builder.position_at_end(inside)
        yield Int(builder, number)
        number.add_incoming(builder.add(number, _I64(1)), builder.block)
        builder.branch(head)
        builder.position_at_end(after)


Routine = Callable[..., None]


def source_of(routines: dict[str, Routine], fields: Sequence[str]) -> str:
    """Each routine takes a `Body`, then its parameters."""
    module = ir.Module()
    for name, routine in routines.items():
        signature = ir.FunctionType(_I32, [_I64] * len(inspect.signature(routine).parameters))
        body = Body(ir.Function(module, signature, name), fields)
        routine(body, *body.parameters)
        body.give(0)
    return str(module)
