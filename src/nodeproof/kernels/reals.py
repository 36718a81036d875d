"""Runs a plain Python formula on stand-in real numbers, and records its arithmetic.

Sums of products stay unwritten until their value is needed, and then become one chain of
multiply-adds. Constants fold away as plain floats.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple, TypeAlias

Operator = Literal["load", "add", "mul", "fma", "div", "sqrt", "copysign"]


class Use(NamedTuple):
    """An earlier operation's result. Negation costs nothing, so it is no operation."""

    number: int
    negated: bool = False


Operand = Use | float
# For a load, the operands are the numbers of the input and of its component.
Operation = tuple[Operator, tuple[Operand, ...]]
Tape = dict[Operation, int]


def _negated(operand: Operand) -> Operand:
    return Use(operand.number, not operand.negated) if isinstance(operand, Use) else -operand


def _record(tape: Tape, operator: Operator, *operands: Operand) -> Use:
    return Use(tape.setdefault((operator, operands), len(tape)))


class Real:
    def __init__(
        self, tape: Tape, plain: Operand | None, products: tuple[tuple[Operand, Operand], ...] = ()
    ) -> None:
        self.tape, self._plain, self._products = tape, plain, products

    def operand(self) -> Operand:
        total = self._plain
        for factors in self._products:
            if total is None:
                total = _record(self.tape, "mul", *factors)
            else:
                total = _record(self.tape, "fma", *factors, total)
        assert total is not None
        return total

    def __neg__(self) -> "Real":
        plain = None if self._plain is None else _negated(self._plain)
        return Real(self.tape, plain, tuple((_negated(a), b) for a, b in self._products))

    def __add__(self, other: "Number") -> "Real":
        if not isinstance(other, Real):
            return self + Real(self.tape, float(other)) if other else self
        plains = [plain for plain in (self._plain, other._plain) if plain is not None]
        plain = _record(self.tape, "add", *plains) if len(plains) == 2 else next(iter(plains), None)
        return Real(self.tape, plain, self._products + other._products)

    def __mul__(self, other: "Number") -> "Number":
        if not isinstance(other, Real) and other in (0, 1, -1):
            return other and (self if other == 1 else -self)
        return Real(self.tape, None, ((self.operand(), operand_of(other)),))

    def __sub__(self, other: "Number") -> "Real":
        return self + -other

    def __rsub__(self, other: float) -> "Real":
        return -self + other

    def __truediv__(self, other: "Number") -> "Real":
        return _apply("div", self, other)

    def __rtruediv__(self, other: float) -> "Real":
        return _apply("div", other, self)

    __radd__, __rmul__ = __add__, __mul__


Number: TypeAlias = Real | float
Formula = Callable[..., Sequence[Number]]


def operand_of(number: Number) -> Operand:
    return number.operand() if isinstance(number, Real) else float(number)


def _apply(operator: Operator, *numbers: Number) -> Real:
    tape = next(number.tape for number in numbers if isinstance(number, Real))
    return Real(tape, _record(tape, operator, *map(operand_of, numbers)))


def sqrt(number: Number) -> Real:
    return _apply("sqrt", number)


def sign(number: Number) -> Real:
    """1 or -1, also for a zero."""
    return _apply("copysign", 1.0, number)


def fixed(number: Number) -> Number:
    """Works a sum out now. One that goes into two further sums would be worked out in each."""
    return Real(number.tape, number.operand()) if isinstance(number, Real) else number


class Load(NamedTuple):
    number: int
    source: int
    component: int


class Compute(NamedTuple):
    number: int
    operator: Operator
    operands: tuple[Operand, ...]


class Store(NamedTuple):
    component: int
    operand: Operand


Statement = Load | Compute | Store


def _in_order(operations: list[Operation], results: list[Operand]) -> Iterator[Statement]:
    """Only what the results need. To spare registers, loads come late and stores early."""
    needed = {result.number for result in results if isinstance(result, Use)}
    for number in reversed(range(len(operations))):
        if number in needed:
            needed.update(use.number for use in operations[number][1] if isinstance(use, Use))
    stores: dict[int, list[Store]] = {}
    for component, result in enumerate(results):
        producer = result.number if isinstance(result, Use) else -1
        stores.setdefault(producer, []).append(Store(component, result))
    loads = {n: operations[n][1] for n in needed if operations[n][0] == "load"}

    def load(number: int) -> Iterator[Statement]:
        if number in loads:
            source, component = loads.pop(number)
            assert not isinstance(source, Use) and not isinstance(component, Use)
            yield from (Load(number, int(source), int(component)), *stores.pop(number, ()))

    yield from stores.pop(-1, ())
    for number in sorted(needed.difference(loads)):
        operator, operands = operations[number]
        for use in operands:
            yield from load(use.number) if isinstance(use, Use) else ()
        yield from (Compute(number, operator, operands), *stores.pop(number, ()))
    for number in sorted(loads):
        yield from load(number)


def trace_reals(formula: Formula, sizes: Sequence[int]) -> list[Statement]:
    """`formula` takes a list of numbers for each input, and returns a list."""
    tape: Tape = {}
    inputs = [
        [Real(tape, _record(tape, "load", source, component)) for component in range(size)]
        for source, size in enumerate(sizes)
    ]
    results = [operand_of(result) for result in formula(*inputs)]
    return list(_in_order(list(tape), results))
