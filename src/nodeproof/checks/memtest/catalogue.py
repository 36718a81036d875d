"""The memory tests. docs/memtest.md says what each one finds."""

import random
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import cycle, islice, pairwise, product

from nodeproof.checks.memtest import patterns
from nodeproof.checks.memtest.patterns import LOW_HALF, Formula, doubled
from nodeproof.checks.memtest.sweeps import BLOCK_WORDS, Half, Move, Probes, Section, Sweep, Visit
from nodeproof.kernels.trace import MASK

ZEROS, ONES = 0, MASK
_MOVE_ROUNDS = 32


@dataclass(frozen=True)
class Setup:
    key: int
    region_words: int
    iterations: int = 100
    fade_wait_s: float = 0


def chosen_key(pattern: int, test: int) -> int | None:
    """What a user's own pattern makes of a test's key. Tests 4 and 8 take 32 bits."""
    return {4: pattern & LOW_HALF, 8: pattern & LOW_HALF, 10: pattern}.get(test) or None


def chain(formula: Formula, variants: Iterable[int], key: int = 0) -> list[Sweep]:
    """Each sweep verifies what the last one wrote, and writes the next variant."""
    steps = list(pairwise([None, *variants, None]))
    # Test 10 repeats two sweeps up to a million times.
    sweeps = {step: Sweep((Visit(formula, *step, key),)) for step in set(steps)}
    return [sweeps[step] for step in steps]


def _each_then_inverse(variants: Iterable[int]) -> list[int]:
    return [form for variant in variants for form in (variant, variant ^ ONES)]


def walking_address_bit(setup: Setup) -> list[Sweep]:
    draw = random.Random(setup.key)
    bases = [0, *(draw.getrandbits(16) for _ in range(min(setup.iterations, BLOCK_WORDS) - 1))]
    flips = [0, *(1 << bit for bit in range(16))]
    probes = Probes(tuple(sorted({base ^ flip for base in bases for flip in flips})))
    write = Visit(patterns.own_address, None, setup.key, part=probes)
    return [Sweep((write,)), Sweep((replace(write, expect=setup.key, write=None),))]


def own_address(setup: Setup) -> list[Sweep]:
    return chain(patterns.own_address, _each_then_inverse([setup.key]))


def ones_and_zeros(setup: Setup) -> list[Sweep]:
    return chain(patterns.solid, [ZEROS, ONES, ZEROS])


def walking_8_bits(setup: Setup) -> list[Sweep]:
    return chain(patterns.solid, _each_then_inverse(doubled(0x80808080 >> k) for k in range(8)))


def random_pattern(setup: Setup) -> list[Sweep]:
    pattern = doubled(setup.key)
    return chain(patterns.solid, [pattern, pattern ^ ONES, pattern])


def block_move(setup: Setup) -> list[Sweep]:
    up, down = Sweep((Move(upward=True),)), Sweep((Move(upward=False, rotation=2),))
    # Each round rotates the low half by four values. The high half is one round behind.
    verify = (
        Visit(patterns.blocks, 4 * _MOVE_ROUNDS, None, part=Section("low")),
        Visit(patterns.blocks, 4 * (_MOVE_ROUNDS - 1), None, part=Section("high")),
        Visit(patterns.blocks, 0, None, part=Section("rest")),
    )
    return [Sweep((Visit(patterns.blocks, None, 0),)), *[up, down] * _MOVE_ROUNDS, Sweep(verify)]


def walking_32_bits(setup: Setup) -> list[Sweep]:
    return chain(patterns.rotating, _each_then_inverse(doubled(1 << bit) for bit in range(32)))


def random_sequence(setup: Setup) -> list[Sweep]:
    return chain(patterns.scrambled, [ZEROS, ONES, ZEROS], setup.key)


def modulo_20(setup: Setup) -> list[Sweep]:
    return chain(patterns.modulo_20, range(20), doubled(setup.key))


def bit_fade(setup: Setup) -> list[Sweep]:
    fill, *rest = chain(patterns.solid, [ZEROS, ONES])
    return [fill, *(replace(sweep, wait_before_s=setup.fade_wait_s) for sweep in rest)]


def stress(setup: Setup) -> list[Sweep]:
    forms = cycle(_each_then_inverse([setup.key]))
    return chain(patterns.solid, islice(forms, setup.iterations + 1))


def march(setup: Setup) -> list[Sweep]:
    """March C- for every pair of words, although the threads of one launch have no order.

    Any two words differ in some bit of their index. In that bit's round they lie in different
    halves, and halves are launched one after the other.
    """
    fill, verify = chain(patterns.scrambled, [ZEROS], setup.key)
    elements = []
    for bit in range((setup.region_words - 1).bit_length()):
        low, high = Half(bit, is_set=False), Half(bit, is_set=True)
        for halves, old in product([(low, high), (high, low)], [ZEROS, ONES]):
            visits = (Visit(patterns.scrambled, old, old ^ ONES, setup.key, one) for one in halves)
            elements.append(Sweep(tuple(visits)))
    return [fill, *elements, verify]


@dataclass(frozen=True)
class MemoryTest:
    # As cuda_memtest prints it.
    name: str
    sweeps: Callable[[Setup], list[Sweep]]
    # False if it touches only some of the words.
    dense: bool = True


TESTS = (
    MemoryTest("Walking 1 bit", walking_address_bit, dense=False),
    MemoryTest("Own address test", own_address),
    MemoryTest("Moving inversions, ones&zeros", ones_and_zeros),
    MemoryTest("Moving inversions, 8 bit pat", walking_8_bits),
    MemoryTest("Moving inversions, random pattern", random_pattern),
    MemoryTest("Block move, 64 moves", block_move),
    MemoryTest("Moving inversions, 32 bit pat", walking_32_bits),
    MemoryTest("Random number sequence", random_sequence),
    MemoryTest("Modulo 20, random pattern", modulo_20),
    MemoryTest("Bit fade test", bit_fade),
    MemoryTest("Memory stress test", stress),
    MemoryTest("March C-", march),
)
BIT_FADE = 9
DEFAULT_TESTS = tuple(number for number in range(len(TESTS)) if number != BIT_FADE)
# The shortest tests. Together they find stuck bits, lost transitions and aliasing.
CORE_TESTS = (0, 1, 2, 4, 7)
# A level's order, by what each adds to those before it. Test 3 adds most coupling faults at little
# cost, and 11 all the rest. The others only stress in other ways, so they are the first to go.
QUICK_TESTS = (*CORE_TESTS, 3)
STANDARD_TESTS = (*QUICK_TESTS, 11, 6, 8, 5, 10)
# These give each word a value of its own.
ALIAS_TESTS = (1, 7, 11)
