"""The steps that tests are made of. They are plain data, so a simulator can run them too."""

from bisect import bisect_left
from dataclasses import dataclass
from typing import Literal, NamedTuple

from nodeproof.checks.memtest.patterns import Formula
from nodeproof.kernels.trace import MASK

BLOCK_WORDS = 2**16
# The `blocks` pattern repeats after this many words.
_PERIOD_WORDS = 128


class Span(NamedTuple):
    """A chunk's place in the region, in 16-byte words."""

    start: int
    words: int

    @property
    def half(self) -> int:
        """The length of each of the two halves that test 5 moves: a whole number of periods."""
        return self.words // (2 * _PERIOD_WORDS) * _PERIOD_WORDS


class Ranks(NamedTuple):
    """Which words a launch takes: rank r is the region's word r + (r AND gaps) + side."""

    first: int
    number: int
    gaps: int = 0
    side: int = 0


@dataclass(frozen=True)
class Whole:
    def ranks(self, chunk: Span) -> Ranks:
        return Ranks(chunk.start, chunk.words)


@dataclass(frozen=True)
class Half:
    """The words whose index has `bit` set, or else clear."""

    bit: int
    is_set: bool

    def _members_below(self, word: int) -> int:
        run = 1 << self.bit
        pairs, rest = divmod(word, 2 * run)
        return pairs * run + (max(0, rest - run) if self.is_set else min(rest, run))

    def ranks(self, chunk: Span) -> Ranks:
        first = self._members_below(chunk.start)
        number = self._members_below(chunk.start + chunk.words) - first
        return Ranks(first, number, (MASK << self.bit) & MASK, self.is_set << self.bit)


@dataclass(frozen=True)
class Section:
    """One of a chunk's two movable halves, or the few words after them."""

    which: Literal["low", "high", "rest"]

    def ranks(self, chunk: Span) -> Ranks:
        if self.which == "rest":
            return Ranks(chunk.start + 2 * chunk.half, chunk.words - 2 * chunk.half)
        return Ranks(chunk.start + (chunk.half if self.which == "high" else 0), chunk.half)


@dataclass(frozen=True)
class Probes:
    """The same sorted word offsets in every 1 MiB block of a chunk. Ranks count from 0."""

    offsets: tuple[int, ...]

    def ranks(self, chunk: Span) -> Ranks:
        blocks, rest = divmod(chunk.words, BLOCK_WORDS)
        return Ranks(0, blocks * len(self.offsets) + bisect_left(self.offsets, rest))


Part = Whole | Half | Section | Probes


@dataclass(frozen=True)
class Visit:
    """Verifies one variant of a formula, then writes another. Either may be left out."""

    formula: Formula
    expect: int | None
    write: int | None
    key: int = 0
    part: Part = Whole()

    @property
    def accesses(self) -> int:
        return (self.expect is not None) + (self.write is not None)

    def words(self, chunk: Span) -> int:
        return self.part.ranks(chunk).number


@dataclass(frozen=True)
class Move:
    """Copies one half of each chunk over the other, rotated up by an even number of words."""

    upward: bool
    rotation: int = 0
    accesses = 2

    def words(self, chunk: Span) -> int:
        return chunk.half


@dataclass(frozen=True)
class Sweep:
    """Each step ends in every chunk before the next step starts."""

    steps: tuple[Visit | Move, ...]
    wait_before_s: float = 0

    @property
    def verifies(self) -> bool:
        return any(isinstance(step, Visit) and step.expect is not None for step in self.steps)

    def bytes_moved(self, region_words: int) -> int:
        region = Span(0, region_words)
        return 16 * sum(step.words(region) * step.accesses for step in self.steps)
