"""The formulas. Each takes and gives lists of real numbers, so that it can be traced.

A momentum or a gluon current is (t, x, y, z), with every momentum outgoing. A spinor is four
complex numbers; a list may hold those of one spin or of both. Factors of i are left out, as one
common phase.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import product
from operator import add
from typing import Any

from nodeproof.checks.compute import processes
from nodeproof.kernels.reals import Number, fixed, sign, sqrt

Numbers = Sequence[Number]
# Energies are taken in this many GeV, which keeps ggttggg's squares clear of float's underflow.
UNIT = 2.0**10
_MASS, _WIDTH = processes.TOP_MASS / UNIT, processes.TOP_WIDTH / UNIT
# Keeps a top at rest from giving 0 / 0.
_TINY = 1e-30


@dataclass(frozen=True)
class Complex:
    re: Number
    im: Number = 0.0

    def __add__(self, other: "Complex") -> "Complex":
        return Complex(self.re + other.re, self.im + other.im)

    def __neg__(self) -> "Complex":
        return Complex(-self.re, -self.im)

    def __sub__(self, other: "Complex") -> "Complex":
        return self + -other

    def __mul__(self, other: "Complex") -> "Complex":
        return Complex(
            self.re * other.re - self.im * other.im, self.re * other.im + self.im * other.re
        )

    def fixed(self) -> "Complex":
        return Complex(fixed(self.re), fixed(self.im))


Spinor = Sequence[Complex]


def _total(terms: Any) -> Any:
    return reduce(add, terms)


def _quads(numbers: Numbers) -> list[Spinor]:
    """Groups of four complex numbers."""
    pairs = [Complex(*numbers[start : start + 2]) for start in range(0, len(numbers), 2)]
    return [pairs[start : start + 4] for start in range(0, len(pairs), 4)]


def _flat(groups: Any) -> list[Number]:
    return [fixed(part) for group in groups for value in group for part in (value.re, value.im)]


def _dot(a: Numbers, b: Numbers) -> Number:
    return fixed(a[0] * b[0] - a[1] * b[1] - a[2] * b[2] - a[3] * b[3])


def _vector_sum(vectors: Sequence[Numbers]) -> list[Number]:
    return [_total(parts) for parts in zip(*vectors, strict=True)]


def _length(momentum: Numbers) -> Number:
    return sqrt(_total(part * part for part in momentum[1:]))


def polarisation(which: int, momentum: Numbers) -> Numbers:
    """One of two real ones, with no time part in the frame given."""
    inverse = 1 / _length(momentum)
    x, y, z = (fixed(part * inverse) for part in momentum[1:])
    c = sign(z)
    h = -1 / (c + z)
    if which == 0:
        return (0.0, 1 + c * x * x * h, c * x * y * h, -c * x)
    return (0.0, x * y * h, c + y * y * h, -y)


def chosen_polarisation(momentum: Numbers, choice: Numbers) -> Numbers:
    """`choice` is 0 or 1."""
    both = zip(polarisation(0, momentum), polarisation(1, momentum), strict=True)
    return [(1 - choice[0]) * first + choice[0] * second for first, second in both]


def gluon_propagator(*momenta: Numbers) -> Numbers:
    """The sum of the momenta, and one over its square."""
    total = _vector_sum(momenta)
    return [*total, 1 / _dot(total, total)]


def top_propagator(direction: int, *momenta: Numbers) -> Numbers:
    """The momentum along the quark line, and one over its complex denominator."""
    total = [direction * part for part in _vector_sum(momenta)]
    re, im = fixed(_dot(total, total) - _MASS**2), _MASS * _WIDTH
    inverse = 1 / (re * re + im * im)
    return [*total, re * inverse, -im * inverse]


def spans(length: int) -> list[tuple[int, int]]:
    """The parts of a word of gluons that its current is made of."""
    every = ((start, end) for start in range(length) for end in range(start + 1, length + 1))
    return [span for span in every if span != (0, length)]


def gluon_current(length: int, whole: Numbers, *inputs: Numbers) -> Numbers:
    """Berends and Giele's recursion, from the currents of `spans`, then the momenta of each cut.

    Each smaller current's factor is gathered first, so that it is added in only once.
    """
    current = dict(zip(spans(length), inputs, strict=False))
    cuts = iter(inputs[len(current) :])
    doubled: dict[tuple[int, int], Number] = dict.fromkeys(current, 0.0)
    single = dict(doubled)
    result: list[Number] = [0.0] * 4
    for cut, before, after in zip(range(1, length), cuts, cuts, strict=True):
        a, b = (0, cut), (cut, length)
        overlap = _dot(current[a], current[b])
        result = [fixed(result[mu] + overlap * (after[mu] - before[mu])) for mu in range(4)]
        doubled[a] += _dot(current[b], before)
        doubled[b] -= _dot(current[a], after)
        for second in range(cut + 1, length):
            b, c = (cut, second), (second, length)
            doubled[b] += _dot(current[a], current[c])
            single[c] -= _dot(current[a], current[b])
            single[a] -= _dot(current[b], current[c])
    for span, vector in current.items():
        factor = fixed(2 * doubled[span] + single[span])
        result = [fixed(result[mu] + factor * vector[mu]) for mu in range(4)]
    return [part * whole[4] for part in result]


def signed_sum(factor: int, *currents: Numbers) -> Numbers:
    return [factor * part for part in _vector_sum(currents)]


def _halves(momentum: Numbers) -> tuple[list[list[Complex]], list[list[Complex]]]:
    """The 2x2 blocks a + B and a - B of a top's spinors. They hold also off shell."""
    length = _length(momentum)
    w = sqrt(momentum[0] + length)
    over = _MASS / w
    a, scale = fixed(0.5 * (w + over)), 0.5 * (w - over) / (length + _TINY)
    x, y, z = (fixed(part * scale) for part in momentum[1:])
    plus = [[Complex(a + z), Complex(x, -y)], [Complex(x, y), Complex(a - z)]]
    minus = [[Complex(a - z), Complex(-x, y)], [Complex(-x, -y), Complex(a + z)]]
    return plus, minus


def top(spins: tuple[int, ...], momentum: Numbers) -> Numbers:
    plus, minus = _halves(momentum)
    return _flat([*plus[spin], *minus[spin]] for spin in spins)


def antitop(spins: tuple[int, ...], momentum: Numbers) -> Numbers:
    plus, minus = _halves(momentum)
    return _flat([minus[0][s], minus[1][s], -plus[0][s], -plus[1][s]] for s in spins)


def _slashed(side: int, spinor: Spinor, vector: Numbers) -> Spinor:
    """The row `spinor` times slash(vector) for side 1; slash(vector) times the column for -1."""
    p, m = Complex(vector[0] + vector[3]), Complex(vector[0] - vector[3])
    w, c = Complex(vector[1], vector[2]), Complex(vector[1], -vector[2])
    s1, s2, s3, s4 = spinor
    if side == 1:
        return (s3 * p + s4 * w, s3 * c + s4 * m, s1 * m - s2 * w, s2 * p - s1 * c)
    return (m * s3 - c * s4, p * s4 - w * s3, p * s1 + c * s2, w * s1 + m * s2)


def attach(side: int, *inputs: Numbers) -> Numbers:
    """The sum over pairs of a quark line's spinor and the gluon current that joins it."""
    totals = [[Complex(0.0)] * 4 for _ in _quads(inputs[0])]
    for line, current in zip(inputs[::2], inputs[1::2], strict=True):
        for total, spinor in zip(totals, _quads(line), strict=True):
            terms = _slashed(side, spinor, current)
            total[:] = [(old + new).fixed() for old, new in zip(total, terms, strict=True)]
    return _flat(totals)


def propagate(side: int, propagator: Numbers, *inputs: Numbers) -> Numbers:
    """`attach`, and then a step further along the quark line."""
    inverse, mass = Complex(*propagator[4:]), Complex(_MASS)

    def advanced(spinor: Spinor) -> Spinor:
        pairs = zip(_slashed(side, spinor, propagator), spinor, strict=True)
        return [(new + old * mass) * inverse for new, old in pairs]

    return _flat(map(advanced, _quads(attach(side, *inputs))))


def sandwich(left: Numbers, right: Numbers) -> Numbers:
    """For each pair of spins, the four numbers K with left slash(J) right = sum of J K."""
    results = []
    for (l1, l2, l3, l4), (r1, r2, r3, r4) in product(_quads(left), _quads(right)):
        p, m = (l3 * r1 + l2 * r4).fixed(), (l4 * r2 + l1 * r3).fixed()
        w, c = (l4 * r1 - l2 * r3).fixed(), (l3 * r2 - l1 * r4).fixed()
        results.append(_flat([(p + m, w + c, (w - c) * Complex(0.0, 1.0), p - m)]))
    return [number for result in results for number in result]


# The ordering that it adds to, then the two inputs: two spinors, or a current and a sandwich.
Term = tuple[int, int, int]


def amplitudes(terms: tuple[Term, ...], *inputs: Numbers) -> Numbers:
    """For each ordering, for each pair of spins, a complex number."""
    totals: dict[int, list[Complex]] = {}
    for ordering, first, second in terms:
        is_current = len(inputs[first]) == 4
        lefts = [[Complex(part) for part in inputs[first]]] if is_current else _quads(inputs[first])
        rights = _quads(inputs[second])
        new = [_total(map(Complex.__mul__, *pair)) for pair in product(lefts, rights)]
        old = totals.get(ordering, [Complex(0.0)] * len(new))
        totals[ordering] = [(a + b).fixed() for a, b in zip(old, new, strict=True)]
    return _flat(totals[ordering] for ordering in sorted(totals))


def total(factor: float, *inputs: Numbers) -> Numbers:
    """Added in pairs, in a fixed order."""
    level = [number for numbers in inputs for number in numbers]
    while len(level) > 1:
        level = [_total(level[start : start + 2]) for start in range(0, len(level), 2)]
    return [factor * level[0]]


def average(gluons: int) -> float:
    """Couplings, the mean over incoming spins and colours, like gluons, and the way back to GeV."""
    return float(
        processes.G_SQUARED**gluons / 256 / math.factorial(gluons - 2) / UNIT ** (2 * gluons - 4)
    )


def eemumu(*momenta: Numbers) -> Numbers:
    """A closed formula, over one denominator. It takes momenta as they are given, in GeV."""
    mass, width = processes.Z_MASS / UNIT, processes.Z_WIDTH / UNIT
    ratio = math.pi * processes.ALPHA / (math.sqrt(2) * processes.FERMI * processes.Z_MASS**2)
    x = 0.5 - math.sqrt(0.25 - ratio)
    left, right = (coupling / math.sqrt(x * (1 - x)) for coupling in (x - 0.5, x))
    s, t, u = (fixed(_dot(momenta[0], other) * (2 / UNIT**2)) for other in momenta[1:])

    def squared(coupling: float) -> Number:
        real = fixed(s * (1 + coupling) - mass**2)
        return fixed(real * real + (mass * width) ** 2)

    numerator = u * u * (squared(left**2) + squared(right**2)) + 2 * t * t * squared(left * right)
    return [(4 * math.pi * processes.ALPHA) ** 2 * numerator / (s * s * squared(0))]
