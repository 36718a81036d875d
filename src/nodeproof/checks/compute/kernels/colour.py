"""The exact sum over colours, split into small blocks by the colour matrix's symmetries."""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cache
from itertools import permutations
from operator import mul
from typing import Any, NamedTuple

from nodeproof.kernels.reals import Number, fixed

Word = tuple[int, ...]


@cache
def _traces(traces: tuple[Word, ...]) -> Fraction:
    """A product of traces of SU(3) generators, in which each index occurs twice."""
    if not traces:
        return Fraction(1)
    first, *rest = traces
    if len(first) < 2:
        return Fraction(0) if first else 3 * _traces(tuple(rest))
    index, tail = first[0], first[1:]
    if index in tail:
        u, v = tail[: tail.index(index)], tail[tail.index(index) + 1 :]
        return _traces((u, v, *rest)) / 2 - _traces((u + v, *rest)) / 6
    other = rest.pop(next(number for number, trace in enumerate(rest) if index in trace))
    v = other[other.index(index) + 1 :] + other[: other.index(index)]
    return _traces((tail + v, *rest)) / 2 - _traces((tail, v, *rest)) / 6


def colour_factor(one: Word, other: Word) -> Fraction:
    """It depends only on the order of one relative to the other."""
    relative = tuple(one.index(gluon) for gluon in reversed(other))
    return _traces((tuple(range(len(one))) + relative,))


def _symmetries(gluons: int) -> list[Callable[[Word], Word]]:
    """Reversal, and swaps of two gluons. Of two gluons' orderings, the swap is the reversal."""

    def swap(pair: int) -> Callable[[Word], Word]:
        return lambda word: tuple(gluon ^ (gluon // 2 == pair) for gluon in word)

    return [lambda word: word[::-1], *map(swap, range(gluons // 2 if gluons > 2 else 0))]


class _Vector(NamedTuple):
    """A signed sum of orderings, and the two smaller such sums that it is made of."""

    signs: dict[Word, int]
    parts: tuple[tuple[int, "_Vector"], ...] = ()


def _split(vectors: Sequence[_Vector], symmetry: Callable[[Word], Word]) -> list[list[_Vector]]:
    """Into those that the symmetry keeps, and those that it negates."""
    halves: dict[int, list[_Vector]] = {1: [], -1: []}
    left = list(vectors)
    while left:
        vector = left.pop(0)
        word, own_sign = next(iter(vector.signs.items()))
        image = next(other for other in (vector, *left) if symmetry(word) in other.signs)
        relative = own_sign * image.signs[symmetry(word)]
        if image is vector:
            halves[relative].append(vector)
            continue
        left.remove(image)
        for parity, half in halves.items():
            factor = parity * relative
            signs = vector.signs | {key: factor * value for key, value in image.signs.items()}
            half.append(_Vector(signs, ((1, vector), (factor, image))))
    return [halves[1], halves[-1]]


class _Block(NamedTuple):
    vectors: list[_Vector]
    # Whole numbers, which a GPU takes as immediates: the upper triangle, with its doubling.
    matrix: list[list[int]]
    scale: float


def _block(vectors: list[_Vector]) -> _Block:
    def entry(one: _Vector, other: _Vector) -> Fraction:
        # By symmetry each ordering of `one` gives the same.
        word, own_sign = next(iter(one.signs.items()))
        row = sum(value * colour_factor(word, key) for key, value in other.signs.items())
        return Fraction(own_sign * row, len(other.signs)) * (1 if one is other else 2)

    exact = [[entry(one, other) for other in vectors[row:]] for row, one in enumerate(vectors)]
    scale = math.lcm(*(value.denominator for row in exact for value in row))
    return _Block(vectors, [[int(value * scale) for value in row] for row in exact], 1 / scale)


@cache
def _blocks(gluons: int) -> list[_Block]:
    """The first half are even under reversal."""
    groups = [[_Vector({word: 1}) for word in permutations(range(gluons))]]
    for symmetry in _symmetries(gluons):
        groups = [half for group in groups for half in _split(group, symmetry)]
    return [_block(group) for group in groups]


def colour_sum(gluons: int, parities: tuple[int, ...], values: Sequence[Number]) -> Number:
    """Of one real part of each ordering's amplitude. Parity 0 is the part even under reversal."""
    by_word = dict(zip(permutations(range(gluons)), values, strict=True))

    def value_of(vector: _Vector) -> Any:
        if vector.parts:
            return sum(factor * value_of(part) for factor, part in vector.parts)
        return by_word[next(iter(vector.signs))]

    blocks = _blocks(gluons)
    result: Number = 0.0
    for number, block in enumerate(blocks):
        if 2 * number // len(blocks) in parities:
            z = [value_of(vector) for vector in block.vectors]
            form: Number = 0.0
            for row, factors in enumerate(block.matrix):
                form = fixed(form + z[row] * sum(map(mul, factors, z[row:])))
            result = fixed(result + block.scale * form)
    return result
