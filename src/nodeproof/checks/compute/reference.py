"""The matrix elements by the plain Berends-Giele recursion, in numpy.

It shares only constants with the kernels, and takes none of their shortcuts. An array's axes are
its Lorentz or spinor indices, then one for each gluon's polarisation, then the events.
"""

from collections.abc import Iterator
from functools import cache
from itertools import combinations, permutations
from math import factorial, pi, sqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nodeproof.checks.compute.processes import (
    ALPHA,
    FERMI,
    G_SQUARED,
    TOP_MASS,
    TOP_WIDTH,
    Z_MASS,
    Z_WIDTH,
    Process,
)

Array = NDArray[Any]
# An ordered list of gluons.
Word = tuple[int, ...]

# Bounds the memory that the currents take.
_EVENTS_AT_ONCE = 96
_PAULI = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])
_GAMMA = np.array(
    [np.kron([[0, 1], [1, 0]], np.eye(2)), *(np.kron([[0, -1], [1, 0]], s) for s in _PAULI)]
)


def _dot(a: Array, b: Array) -> Any:
    return a[0] * b[0] - a[1] * b[1] - a[2] * b[2] - a[3] * b[3]


def _slash(vector: Array) -> Array:
    return np.tensordot(_GAMMA, vector, (0, 0))


def _product(left: Array, right: Array) -> Any:
    return np.einsum("ij...,jk...->ik...", left, right)


def _times_unit(size: int, factor: Array) -> Any:
    return np.multiply.outer(np.eye(size), factor)


def _polarisations(momentum: Array, axis: int) -> Array:
    """Two real ones with no time part. The tops' width makes the result depend on this gauge."""
    x, y, z = momentum[1:] / np.linalg.norm(momentum[1:], axis=0)
    c, zero = np.copysign(1, z), np.zeros_like(z)
    h = -1 / (c + z)
    first = np.array([zero, 1 + c * x * x * h, c * x * y * h, -c * x])
    second = np.array([zero, x * y * h, c + y * y * h, -y])
    return np.concatenate([first, second], axis=1 + axis)


def _spinor_blocks(momentum: Array) -> tuple[Array, Array]:
    """a + B and a - B. The mass is the top's, whether or not the momentum is on its shell."""
    length = np.linalg.norm(momentum[1:], axis=0)
    direction = momentum[1:] / np.where(length > 0, length, 1)
    w = np.sqrt(momentum[0] + length)
    a = _times_unit(2, (w + TOP_MASS / w) / 2)
    b = np.tensordot(_PAULI, direction, (0, 0)) * (w - TOP_MASS / w) / 2
    return a + b, a - b


def _top_propagator(q: Array) -> Any:
    numerator = _slash(q) + _times_unit(4, np.full_like(q[0], TOP_MASS))
    return numerator / (_dot(q, q) - TOP_MASS**2 + 1j * TOP_MASS * TOP_WIDTH)


def _cuts(word: Word, parts: int) -> Iterator[list[Word]]:
    for places in combinations(range(1, len(word)), parts - 1):
        yield [word[a:b] for a, b in zip((0, *places), (*places, None), strict=True)]


class _Recursion:
    def __init__(self, momenta: Array, gluons: int) -> None:
        p = momenta.transpose(1, 2, 0).copy().reshape(-1, 4, *[1] * gluons, len(momenta))
        self._top, self._outgoing = p[2], [-p[0], -p[1], *p[4:]]
        self._currents: dict[Word, Array] = {
            (gluon,): _polarisations(k, gluon) for gluon, k in enumerate([*p[:2], *p[4:]])
        }
        self._lines: dict[Word, Array] = {(): np.concatenate(_spinor_blocks(p[2]), axis=1)}
        plus, minus = _spinor_blocks(p[3])
        self._antitop = np.concatenate([minus, -plus])

    def _momentum(self, word: Word) -> Any:
        return sum(self._outgoing[gluon] for gluon in word)

    def _vertices(self, word: Word) -> Iterator[Array]:
        for a, b in _cuts(word, 2):
            ja, jb = self._current(a), self._current(b)
            pa, pb = self._momentum(a), self._momentum(b)
            yield _dot(ja, jb) * (pb - pa) + 2 * _dot(jb, pa) * ja - 2 * _dot(ja, pb) * jb
        for words in _cuts(word, 3):
            ja, jb, jc = map(self._current, words)
            yield 2 * _dot(ja, jc) * jb - _dot(ja, jb) * jc - _dot(jb, jc) * ja

    def _current(self, word: Word) -> Array:
        if word not in self._currents:
            momentum = self._momentum(word)
            self._currents[word] = sum(self._vertices(word)) / _dot(momentum, momentum)
        return self._currents[word]

    def _amputated_line(self, word: Word) -> Any:
        return sum(
            _product(self._line(word[:cut]), _slash(self._current(word[cut:])))
            for cut in range(len(word))
        )

    def _line(self, word: Word) -> Array:
        """The top's line after it has met these gluons."""
        if word not in self._lines:
            propagator = _top_propagator(self._top + self._momentum(word))
            self._lines[word] = _product(self._amputated_line(word), propagator)
        return self._lines[word]

    def amplitude(self, ordering: Word) -> Any:
        return _product(self._amputated_line(ordering), self._antitop)


def _traces(first: Word, *others: Word) -> float:
    """A product of traces of SU(3) generators, each of which appears twice, summed over colours."""
    if not first:
        return 3 * (_traces(*others) if others else 1)
    generator, rest = first[0], first[1:]
    if generator in rest:
        u, v = rest[: rest.index(generator)], rest[rest.index(generator) + 1 :]
        return _traces(u, v, *others) / 2 - _traces(u + v, *others) / 6
    (partner,) = (trace for trace in others if generator in trace)
    others = tuple(trace for trace in others if generator not in trace)
    v = partner[partner.index(generator) + 1 :] + partner[: partner.index(generator)]
    return _traces(rest + v, *others) / 2 - _traces(rest, v, *others) / 6


@cache
def colour_matrix(gluons: int) -> Array:
    orderings = list(permutations(range(gluons)))
    # An entry depends only on the order of one word relative to the other.
    row = {t: _traces(orderings[0] + t[::-1]) for t in orderings}
    return np.array([[row[tuple(map(s.index, t))] for t in orderings] for s in orderings])


def _gluon_fusion(momenta: Array, gluons: int) -> Any:
    recursion = _Recursion(momenta, gluons)
    amplitudes = np.array([recursion.amplitude(s) for s in permutations(range(gluons))])
    total = 0
    for part in (amplitudes.real, amplitudes.imag):
        terms = part * np.tensordot(colour_matrix(gluons), part, 1)
        total += terms.reshape(-1, len(momenta)).sum(axis=0)
    return G_SQUARED**gluons / (256 * factorial(gluons - 2)) * total


def _muon_pair(momenta: Array) -> Any:
    p = momenta.transpose(1, 2, 0)
    s, t, u = 2 * _dot(p[0], p[1]), -2 * _dot(p[0], p[2]), -2 * _dot(p[0], p[3])
    x = 0.5 - sqrt(0.25 - pi * ALPHA / (sqrt(2) * FERMI * Z_MASS**2))
    left, right = (x - 0.5) / sqrt(x * (1 - x)), x / sqrt(x * (1 - x))

    def exchange(coupling: float) -> Any:
        return abs(1 / s + coupling / (s - Z_MASS**2 + 1j * Z_MASS * Z_WIDTH)) ** 2

    alike = exchange(left * left) + exchange(right * right)
    return (4 * pi * ALPHA) ** 2 * (u**2 * alike + 2 * t**2 * exchange(left * right))


def matrix_elements(process: Process, momenta: Array) -> NDArray[np.float64]:
    """|M|^2 for momenta of shape (events, particles, 4)."""
    values = np.empty(len(momenta))
    for start in range(0, len(momenta), _EVENTS_AT_ONCE):
        part = slice(start, start + _EVENTS_AT_ONCE)
        if process.gluons:
            values[part] = _gluon_fusion(momenta[part], process.gluons)
        else:
            values[part] = _muon_pair(momenta[part])
    return values
