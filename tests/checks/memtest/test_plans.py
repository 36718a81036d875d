"""The tests' plans, against their textbook descriptions in plain integers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nodeproof.checks.memtest.catalogue import TESTS, Setup
from nodeproof.checks.memtest.sweeps import Half, Probes, Span
from nodeproof.kernels.trace import MASK
from support import sweep_reference as reference

KEY = 0x0123456789ABCDEF
R32 = KEY & 0xFFFFFFFF
words = st.integers(0, 2**46) | st.integers(0, 2**21)


def plan(test, region_words=4096):
    return TESTS[test].sweeps(Setup(KEY, region_words, iterations=5))


def cells_written(test, sweep, word):
    step = plan(test)[sweep].steps[0]
    return reference.pattern(step, step.write, np.array([word])).view(np.uint32)[0].tolist()


def cells(word, cell_at):
    return [cell_at(4 * word + k) & 0xFFFFFFFF for k in range(4)]


def test_sweep_counts():
    assert [len(plan(test)) for test in range(12)] == [2, 3, 4, 17, 4, 66, 65, 4, 21, 3, 7, 50]
    assert len(plan(11, region_words=80 * 10**9 // 16)) == 134


@pytest.mark.parametrize("test", range(12))
def test_every_plan_passes_on_sound_memory_and_verifies_its_last_write(test):
    spans = [Span(0, 1000), Span(1000, 777)]
    memory = np.zeros((1777, 2), np.uint64)
    *sweeps, last = plan(test, 1777)
    assert sum(reference.apply(sweep, memory, spans) for sweep in sweeps) == 0
    assert reference.apply(last, memory.copy(), spans) == 0
    verified = 2 * sum(step.words(span) for step in last.steps for span in spans)
    assert reference.apply(last, ~memory, spans) == verified > 0
    assert (verified == memory.size) == TESTS[test].dense


@given(words)
def test_own_address(word):
    step = plan(1)[1].steps[0]
    assert reference.pattern(step, step.expect, np.array([word]))[0, 1] == (16 * word + 8) ^ KEY
    assert step.write == ~KEY & MASK


@given(words, st.integers(0, 7))
def test_the_bit_of_test_3_walks(word, k):
    assert cells_written(3, 2 * k, word) == [0x80808080 >> k] * 4
    assert cells_written(3, 2 * k + 1, word) == cells(word, lambda w: ~(0x80808080 >> k))


@given(words)
def test_block_pattern(word):
    expected = cells(word, lambda w: (1 << (w // 16 % 32)) ^ (-1 if w & 2 else 0))
    assert cells_written(5, 0, word) == expected


@given(words, st.integers(0, 31))
def test_walking_32_bits(word, s):
    assert cells_written(6, 2 * s, word) == cells(word, lambda w: 1 << ((w + s) % 32))
    assert cells_written(6, 2 * s + 1, word) == cells(word, lambda w: ~(1 << ((w + s) % 32)))


@given(words, st.integers(0, 19))
def test_modulo_20(word, k):
    assert cells_written(8, k, word) == cells(word, lambda w: R32 if w % 20 == k else ~R32)


def test_the_random_sequence_never_repeats_and_sets_each_bit_half_the_time():
    step = plan(7)[0].steps[0]
    values = reference.pattern(step, step.write, np.arange(50000)).ravel()
    assert len(set(values.tolist())) == len(values)
    shares = np.unpackbits(values.view(np.uint8)).reshape(-1, 64).mean(axis=0)
    assert abs(shares - 0.5).max() < 0.01


def test_every_probe_has_a_partner_on_each_address_line():
    offsets = set(plan(0)[0].steps[0].part.offsets)
    bases = [a for a in offsets if all(a ^ (1 << bit) in offsets for bit in range(16))]
    assert len(bases) == 5


@given(st.integers(0, 2**40), st.integers(1, 300), st.integers(0, 40), st.booleans())
def test_ranks_reach_exactly_the_words_of_a_half(start, size, bit, is_set):
    chunk, half = Span(start, size), Half(bit, is_set)
    first, number, gaps, side = half.ranks(chunk)
    reached = [rank + (rank & gaps) + side for rank in range(first, first + number)]
    assert reached == reference.words_of(half, chunk).tolist()


@given(st.integers(1, 200000), st.sets(st.integers(0, 65535), min_size=1, max_size=9))
def test_probes_stay_inside_a_chunk(size, offsets):
    probes, chunk = Probes(tuple(sorted(offsets))), Span(5, size)
    assert probes.ranks(chunk).number == len(reference.words_of(probes, chunk))
