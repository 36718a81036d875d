"""Runs sweep plans on a small memory with one fault in it, for many faults at once.

A fault involves at most two words, x and y, so only their cells are kept for each fault. In every
array the last axis is the fault, and the one before it is a word's two 64-bit values.
"""

from itertools import accumulate, product
from typing import NamedTuple

import numpy as np

from nodeproof.checks.memtest.sweeps import BLOCK_WORDS, Move, Probes, Span
from nodeproof.kernels.trace import MASK
from support import sweep_reference as reference

WORD_BITS = 128
ORDERS = ("upward", "downward", "shuffled", "reads first")
# What x and y hold at first. The mixed ones give any two bits all four of their states.
CONTENTS = ((0, 0), (MASK, MASK), (0, MASK), (MASK, 0), "random")


class Fault(NamedTuple):
    """When a bit of x, the aggressor, takes `level`, the victim bit suffers `effect`."""

    trigger: str = "edge"  # Or "state", for as long as it has that level. Or "always".
    level: int = 0
    effect: str = ""  # "clear", "set" or "invert".
    victim: str = "y"  # The word of the victim bit, or "self" for the aggressor bit.
    # The cells that each address reaches. With none, OR reads zeros and AND reads ones.
    x_reaches: str = "x"
    y_reaches: str = "y"
    wired: str = "or"


_FORCED = list(product((0, 1), ("clear", "set")))
_INVERSION = [Fault("edge", level, "invert") for level in (0, 1)]
_IDEMPOTENT = [Fault("edge", level, effect) for level, effect in _FORCED]
_STATE = [Fault("state", level, effect) for level, effect in _FORCED]
KINDS = {
    "stuck-at": [Fault("always", 0, effect, "self") for effect in ("clear", "set")],
    "transition": [Fault("edge", 1, "clear", "self"), Fault("edge", 0, "set", "self")],
    "address decoder": [
        Fault(x_reaches=x, y_reaches=y, wired=wired)
        for x, y in (("", "y"), ("", "xy"), ("y", "y"), ("xy", "y"))
        for wired in ("or", "and")
    ],
    "inversion": _INVERSION,
    "idempotent": _IDEMPOTENT,
    "state": _STATE,
    "inside a word": [fault._replace(victim="x") for fault in _INVERSION + _IDEMPOTENT + _STATE],
}


class Site(NamedTuple):
    """Where a fault lies. The words differ, even if the fault leaves y alone."""

    x: int
    y: int
    aggressor_bit: int
    victim_bit: int


def _ones(condition):
    return np.where(condition, np.uint64(MASK), np.uint64(0))


def _bit(numbers):
    return _ones(numbers // 64 == [[0], [1]]) & (np.uint64(1) << (numbers % 64).astype(np.uint64))


class Circuits(NamedTuple):
    """Faults as masks, so that one read and one write serve every kind."""

    addresses: np.ndarray
    reaches: np.ndarray
    wired_and: np.ndarray
    aggressor: np.ndarray
    level: np.ndarray
    lasting: np.ndarray
    cleared: np.ndarray
    inverted: np.ndarray

    @classmethod
    def of(cls, placed):
        """From pairs of a fault and its site."""
        faults, sites = zip(*placed, strict=True)
        fault = Fault(*map(np.array, zip(*faults, strict=True)))
        site = Site(*np.array(sites).T)
        aggressor = _bit(site.aggressor_bit) & _ones(fault.trigger != "always")
        victim = _bit(np.where(fault.victim == "self", site.aggressor_bit, site.victim_bit))
        victim = victim & _ones([[fault.victim != "y"], [fault.victim == "y"]])
        reaches = [
            [[np.isin(cells, (cell, "xy"))] for cell in "xy"]
            for cells in (fault.x_reaches, fault.y_reaches)
        ]
        return cls(
            addresses=np.array([site.x, site.y]),
            reaches=_ones(reaches),
            wired_and=_ones(fault.wired == "and"),
            aggressor=aggressor,
            level=aggressor & _ones(fault.level),
            lasting=fault.trigger != "edge",
            cleared=victim & _ones(np.isin(fault.effect, ("clear", "set"))),
            inverted=victim & _ones(np.isin(fault.effect, ("set", "invert"))),
        )

    def only(self, chosen):
        return Circuits(*(field.take(chosen, axis=-1) for field in self))

    def read(self, cells, side):
        lines = (cells ^ self.wired_and) & self.reaches[side]
        return (lines[0] | lines[1]) ^ self.wired_and

    def _at_level(self, cells):
        same = cells[0] & self.aggressor == self.level
        return same[0] & same[1]

    def write(self, cells, side, value, when):
        new = cells ^ ((cells ^ value) & (self.reaches[side] * when))
        fires = self._at_level(new) & (self.lasting | ~self._at_level(cells))
        return new ^ (((new & self.cleared) ^ self.inverted) * fires)


def spans_of(*chunk_words):
    return [Span(*pair) for pair in zip(accumulate((0, *chunk_words)), chunk_words, strict=False)]


def _launched(step, chunk):
    """The word that each thread reads and the word that it writes, as the kernels find them."""
    if isinstance(step, Move):
        return reference.moved_words(step, chunk)
    first, number, gaps, side = step.part.ranks(chunk)
    ranks = range(first, first + number)
    if isinstance(step.part, Probes):
        places = (divmod(rank, len(step.part.offsets)) for rank in ranks)
        words = [chunk.start + block * BLOCK_WORDS + step.part.offsets[k] for block, k in places]
    else:
        words = [rank + (rank & gaps) + side for rank in ranks]
    return np.array(words, int), np.array(words, int)


class Schedule:
    """What one step does to each word of the region, and when. Chunks always go upward."""

    def __init__(self, step, spans, order, draw):
        words = np.arange(sum(span.words for span in spans))
        self.moves = isinstance(step, Move)
        self.expect, self.write = (
            None if variant is None else reference.pattern(step, variant, words)[..., None]
            for variant in ((None, None) if self.moves else (step.expect, step.write))
        )
        self.reads, self.writes = np.zeros((2, len(words)), bool)
        self.source, self.turn = words.copy(), np.zeros_like(words)
        # Words with the same group number are all read before any of them is written.
        self.group = words.copy()
        for chunk in spans:
            read, written = _launched(step, chunk)
            threads = np.arange(len(read))
            if order != "upward":
                threads = threads[::-1] if order == "downward" else draw.permutation(threads)
            self.turn[read] = 2 * (chunk.start + threads)
            self.turn[written] = 2 * (chunk.start + threads) + 1
            self.reads[read] = self.moves or self.expect is not None
            self.writes[written] = self.moves or self.write is not None
            self.source[written] = read
            if order == "reads first":
                self.group[chunk.start : chunk.start + chunk.words] = chunk.start


class Memory:
    """The region during one test. `cells` are x and y, and `data` is every other word."""

    def __init__(self, circuits, cells, words):
        self.circuits, self.cells = circuits, cells
        self.found = np.zeros(cells.shape[-1], bool)
        # All faults share one column, until a move can spread their damage. A move then copies row
        # numbers and not rows, which is exact because it overwrites the whole of the other half.
        self.data = np.zeros((words, 2, 1), np.uint64)
        self.row, self.column = np.arange(words), np.zeros(len(self.found), int)
        self.moved = False

    def run(self, step):
        if step.expect is not None:
            self._verify_sound_words(step)
        if step.write is not None:
            assert not self.moved, "moved words share rows"
            self.data[step.writes] = step.write[step.writes]
        if step.moves:
            if not self.moved:
                self.moved, self.column = True, np.arange(len(self.found))
                self.data = self.data.repeat(len(self.found), axis=-1)
            self.row = self.row[step.source]
        x, y = self.circuits.addresses
        x_first, together = step.turn[x] < step.turn[y], step.group[x] == step.group[y]
        before = self.cells
        for side, when in ((0, x_first), (1, True), (0, ~x_first)):
            self._access(step, side, when, np.where(together, before, self.cells))

    def _verify_sound_words(self, step):
        wrong = (self.data[self.row] != step.expect).any(axis=1)
        if self.moved:
            wrong[self.circuits.addresses, self.column] = False
        self.found |= wrong[step.reads].any(axis=0)

    def _access(self, step, side, when, cells_read):
        address = self.circuits.addresses[side]
        reads, writes = when & step.reads[address], when & step.writes[address]
        # Where the address's two values lie in `data`.
        place = (2 * self.row[address] + [[0], [1]]) * self.data.shape[-1] + self.column
        if reads.any():
            seen = self.circuits.read(cells_read, side)
            if step.moves:
                self.data.put(place[:, reads], seen[:, reads])
            else:
                wrong = seen != step.expect.take(2 * address + [[0], [1]])
                self.found |= reads & (wrong[0] | wrong[1])
        if writes.any():
            self.cells = self.circuits.write(self.cells, side, self.data.take(place), writes)


def finds(plans, spans, circuits, orders=ORDERS, contents=CONTENTS):
    """Which faults the plans find, run one after another, in every order and from every content."""
    count, words = circuits.addresses.shape[-1], sum(span.words for span in spans)
    found = np.ones(count, bool)
    for order in orders:
        # Unlike numpy's newer generators, this one gives the same numbers in every release.
        draw = np.random.RandomState(ORDERS.index(order))
        schedules = [
            [Schedule(step, spans, order, draw) for sweep in plan for step in sweep.steps]
            for plan in plans
        ]
        for content in contents:
            if content == "random":
                first = draw.randint(2**64, size=(2, 2, count), dtype=np.uint64)
            else:
                first = np.array(content, np.uint64)[:, None, None] & _ones(np.ones((2, count)))
            hidden = np.flatnonzero(found)
            cells = first.take(hidden, axis=-1)
            for schedule in schedules:
                memory = Memory(circuits.only(hidden), cells, words)
                for step in schedule:
                    if not memory.found.all():
                        memory.run(step)
                hidden, cells = hidden[~memory.found], memory.cells.compress(~memory.found, axis=-1)
            found[hidden] = False
    return found
