"""Which formula is applied to what, for one event. Whatever two amplitudes share is one node.

A *word* is an ordered list of gluons. An amplitude is met in the middle of the quark line, so
that no propagated spinor carries more than two gluons.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import combinations, permutations, product
from typing import Any, NamedTuple

from nodeproof.checks.compute.kernels import physics
from nodeproof.checks.compute.kernels.colour import Word, colour_sum
from nodeproof.kernels.reals import Formula, Number

Spins = tuple[int, ...]
# For each gluon 0 or 1, or CHOSEN where a loop around the whole graph decides.
Polarisations = tuple[int, ...]
CHOSEN = 2
_TOP, _ANTITOP = 2, 3

# Nodes with equal formulas share their code, so equal formulas must be one object.
_bound = cache(partial)


class Name(NamedTuple):
    """Sorted by this, nodes that neighbouring threads use are neighbours."""

    role: str
    word: Word
    event: int
    polarisations: Polarisations = ()
    spins: tuple[Any, ...] = ()


@dataclass(frozen=True, eq=False, slots=True)
class Node:
    name: Name
    size: int
    # None for what comes from outside.
    formula: Formula | None = None
    inputs: tuple["Input", ...] = ()
    depth: int = 0


class Input(NamedTuple):
    node: Node
    # None for all of it.
    component: int | None = None

    @property
    def size(self) -> int:
        return self.node.size if self.component is None else 1


def _interleavings(one: Word, other: Word) -> Iterator[Word]:
    for places in combinations(range(len(one) + len(other)), len(one)):
        ones, others = iter(one), iter(other)
        yield tuple(next(ones if at in places else others) for at in range(len(one) + len(other)))


def _colours(gluons: int, parities: tuple[int, ...], *parts: Sequence[Number]) -> list[Number]:
    return [colour_sum(gluons, parities, [part[0] for part in parts])]


def _squared(
    gluons: int, terms: tuple[physics.Term, ...], *inputs: Sequence[Number]
) -> list[Number]:
    parts = physics.amplitudes(terms, *inputs)
    return [colour_sum(gluons, (0, 1), parts[::2]) + colour_sum(gluons, (0, 1), parts[1::2])]


def _squared_pair(*spinors: Sequence[Number]) -> list[Number]:
    """From three pairs of spinors: each ordering's own diagram, and the one that they share."""
    parts = physics.amplitudes(((0, 0, 1), (1, 2, 3), (2, 4, 5)), *spinors)
    forms = ([parts[n] + parts[4 + n], parts[2 + n] - parts[4 + n]] for n in (0, 1))
    return [sum(colour_sum(2, (0, 1), form) for form in forms)]


class Graph:
    def __init__(self, gluons: int, event: int = 0) -> None:
        self.gluons, self._event = gluons, event
        self.orderings = list(permutations(range(gluons)))
        self._nodes: dict[Name, Node] = {}
        self.momenta = [Node(Name("", (), event, (), (n,)), 4) for n in range(gluons + 2)]
        self.choices = [Node(Name("", (), event, (), (n,)), 1) for n in range(gluons)]

    def _name(self, role: str, word: Word, state: Polarisations = (), *spins: Any) -> Name:
        own = tuple(state[gluon] for gluon in sorted(word)) if state else ()
        return Name(role, word, self._event, own, spins)

    def _add(self, name: Name, size: int, formula: Formula, inputs: Sequence[Node | Input]) -> Node:
        wired = tuple(one if isinstance(one, Input) else Input(one) for one in inputs)
        depth = 1 + max(one.node.depth for one in wired)
        self._nodes[name] = Node(name, size, formula, wired, depth)
        return self._nodes[name]

    def _gluon_momenta(self, word: Word) -> list[Node]:
        return [self.momenta[gluon if gluon < 2 else gluon + 2] for gluon in sorted(word)]

    def _sum(self, word: Word) -> Node:
        if len(word) == 1:
            return self._gluon_momenta(word)[0]
        name = self._name("sum", tuple(sorted(word)))
        momenta = self._gluon_momenta(word)
        return self._nodes.get(name) or self._add(name, 5, physics.gluon_propagator, momenta)

    def _propagator(self, side: int, word: Word) -> Node:
        name = self._name(f"propagator {side}", tuple(sorted(word)))
        momenta = [self.momenta[_TOP if side == 1 else _ANTITOP], *self._gluon_momenta(word)]
        formula = _bound(physics.top_propagator, side)
        return self._nodes.get(name) or self._add(name, 6, formula, momenta)

    def _current(self, word: Word, state: Polarisations) -> Node:
        length = len(word)
        # Reversal leaves an odd word's current as it is.
        if length % 2:
            word = min(word, word[::-1], key=lambda way: (way.index(min(way)), way))
        name = self._name(f"current {length}", word, state)
        if node := self._nodes.get(name):
            return node
        if length == 1:
            which, (momentum,) = state[word[0]], self._gluon_momenta(word)
            if which == CHOSEN:
                choice = self.choices[word[0]]
                return self._add(name, 4, physics.chosen_polarisation, [momentum, choice])
            return self._add(name, 4, _bound(physics.polarisation, which), [momentum])
        if (place := word.index(min(word))) and length > 2:
            # The others follow from those that start with their lowest gluon.
            tails = _interleavings(word[:place][::-1], word[place + 1 :])
            terms = [self._current((word[place], *tail), state) for tail in tails]
            return self._add(name, 4, _bound(physics.signed_sum, (-1) ** place), terms)
        parts = [self._current(word[start:end], state) for start, end in physics.spans(length)]
        cuts = [self._sum(side) for cut in range(1, length) for side in (word[:cut], word[cut:])]
        inputs = [self._sum(word), *parts, *cuts]
        return self._add(name, 4, _bound(physics.gluon_current, length), inputs)

    def _joints(
        self, side: int, word: Word, state: Polarisations, spins: Spins, least: int = 1
    ) -> list[Node]:
        """Each way in which a last current of `least` gluons or more can join a shorter line."""
        inputs = []
        for taken in range(least, len(word) + 1):
            cut = len(word) - taken if side == 1 else taken
            line, joining = (word[:cut], word[cut:])[::side]
            inputs += [self._line(side, line, state, spins), self._current(joining, state)]
        return inputs

    def _line(self, side: int, word: Word, state: Polarisations, spins: Spins) -> Node:
        """The top's spinor (side 1) or the antitop's (-1), propagated past these gluons."""
        name, size = self._name(f"line {side}", word, state, spins), 8 * len(spins)
        if node := self._nodes.get(name):
            return node
        if not word:
            formula, particle = (physics.top, _TOP) if side == 1 else (physics.antitop, _ANTITOP)
            return self._add(name, size, _bound(formula, spins), [self.momenta[particle]])
        inputs = [self._propagator(side, word), *self._joints(side, word, state, spins)]
        return self._add(name, size, _bound(physics.propagate, side), inputs)

    def _attached(
        self, side: int, word: Word, state: Polarisations, spins: Spins, least: int
    ) -> Node:
        name = self._name(f"attached {side}", word, state, spins)
        if node := self._nodes.get(name):
            return node
        joints = self._joints(side, word, state, spins, least)
        return self._add(name, 8 * len(spins), _bound(physics.attach, side), joints)

    def _sandwich(
        self, before: Word, after: Word, state: Polarisations, spins: tuple[Spins, Spins]
    ) -> Node:
        name = self._name(f"sandwich {len(before)}", before + after, state, *spins)
        if node := self._nodes.get(name):
            return node
        lines = [self._line(1, before, state, spins[0]), self._line(-1, after, state, spins[1])]
        return self._add(name, 8 * len(spins[0]) * len(spins[1]), physics.sandwich, lines)

    def _terms(
        self, word: Word, state: Polarisations, spins: tuple[Spins, Spins]
    ) -> Iterator[tuple[Node, Node]]:
        """The diagrams that are cut in the middle, then those with a current across the middle."""
        middle = (self.gluons + 1) // 2
        left = self._attached(1, word[:middle], state, spins[0], 1)
        yield left, self._line(-1, word[middle:], state, spins[1])
        for start, end in product(range(min(middle, 2)), range(middle + 1, self.gluons + 1)):
            current = self._current(word[start:end], state)
            yield current, self._sandwich(word[:start], word[end:], state, spins)
        if middle > 2:
            left = self._line(1, word[:2], state, spins[0])
            yield left, self._attached(-1, word[2:], state, spins[1], 2)

    def _gathered(
        self, words: Sequence[Word], state: Polarisations, spins: tuple[Spins, Spins]
    ) -> tuple[tuple[physics.Term, ...], list[Node]]:
        """Terms on the same gluons are put together, so that what they share is loaded once."""

        # By place in the first word, so that every like group of words gets the same formula.
        def gluons_of(node: Node) -> list[int]:
            return sorted(map(words[0].index, node.name.word))

        terms = [
            (kind, gluons_of(first), number, first, second)
            for number, word in enumerate(words)
            for kind, (first, second) in enumerate(self._terms(word, state, spins))
        ]
        if len(words) > 1:
            terms.sort(key=lambda term: (len(term[1]), term[3].size, term[1], term[0], term[2]))
        places = {node: 0 for *_, first, second in terms for node in (first, second)}
        places = {node: place for place, node in enumerate(places)}
        return tuple((number, places[a], places[b]) for *_, number, a, b in terms), list(places)

    def amplitudes(
        self, words: Sequence[Word], state: Polarisations, spins: tuple[Spins, Spins]
    ) -> Node:
        terms, inputs = self._gathered(words, state, spins)
        size = 2 * len(words) * len(spins[0]) * len(spins[1])
        name = self._name("amplitude", words[0], state, *spins)
        return self._add(name, size, _bound(physics.amplitudes, terms), inputs)

    def squared(self, state: Polarisations, spins: tuple[Spins, Spins]) -> Node:
        """Every ordering and its colour sum at once, for one pair of spins."""
        terms, inputs = self._gathered(self.orderings, state, spins)
        name = self._name("square", self.orderings[0], state, *spins)
        return self._add(name, 1, _bound(_squared, self.gluons, terms), inputs)

    def squared_pair(self, state: Polarisations, spins: tuple[Spins, Spins]) -> Node:
        """`squared` for two gluons, with no sandwiches: a thread lacks the registers for them."""
        cuts = (((0,), (1,)), ((1,), (0,)), ((0, 1), ()))
        inputs = []
        for left, right in cuts:
            inputs.append(self._attached(1, left, state, spins[0], len(left)))
            inputs.append(self._line(-1, right, state, spins[1]))
        return self._add(self._name("square", (0, 1), state, *spins), 1, _squared_pair, inputs)

    def colour_sum(
        self, parts: Sequence[Input], parities: tuple[int, ...], state: Polarisations, *which: Any
    ) -> Node:
        """`parts` is one real part of each ordering's amplitude, and `which` says which."""
        name = self._name(f"square {parities}", self.orderings[0], state, *which)
        return self._add(name, 1, _bound(_colours, self.gluons, parities), parts)

    def total(self, squares: Sequence[Node]) -> Node:
        formula = _bound(physics.total, physics.average(self.gluons))
        return self._add(self._name("total", ()), 1, formula, squares)
