"""The compiled kernels, on real memory of every back end."""

from contextlib import contextmanager

import numpy as np
import pytest

from nodeproof.checks.memtest import patterns
from nodeproof.checks.memtest.catalogue import TESTS, Setup, chain
from nodeproof.checks.memtest.log import Outcome
from nodeproof.checks.memtest.sweeper import Sweeper, spans_of
from nodeproof.checks.memtest.sweeps import Span
from support import sweep_reference as reference

KEY = 0xFEDCBA9876543211
# No multiple of a cache line, a work-group or a block, and one chunk of a single word.
RAGGED = [(1 << 20) + 4096 + 48, 16, 8192 + 32, 65536]


@pytest.fixture(scope="module")
def sweeper(device):
    sweeper = Sweeper(device)
    yield sweeper
    sweeper.close()


@contextmanager
def region(sweeper, sizes):
    chunks = [sweeper.device.allocate(size) for size in sizes]
    yield chunks
    for chunk in chunks:
        sweeper.device.release(chunk)


def contents(sweeper, chunks):
    data = b"".join(sweeper.queue.read(chunk, 0, chunk.size_bytes) for chunk in chunks)
    return np.frombuffer(data, np.uint64).reshape(-1, 2).copy()


def overwrite(sweeper, chunks, memory):
    for chunk, span in zip(chunks, spans_of(chunks), strict=True):
        sweeper.queue.write(chunk, 0, memory[span.start : span.start + span.words].tobytes())


def plan(test, sizes):
    return TESTS[test].sweeps(Setup(KEY, sum(sizes) // 16, iterations=3))


@pytest.mark.slow
@pytest.mark.parametrize("test", range(12))
def test_each_sweep_leaves_what_the_reference_does_and_stays_silent(sweeper, test):
    with region(sweeper, RAGGED) as chunks:
        memory = np.random.default_rng(test).integers(0, 2**64, (sum(RAGGED) // 16, 2), np.uint64)
        overwrite(sweeper, chunks, memory)
        for sweep in plan(test, RAGGED):
            outcome = sweeper.run(sweep, chunks)
            reference.apply(sweep, memory, spans_of(chunks))
            assert np.array_equal(contents(sweeper, chunks), memory)
            assert outcome.mismatches == 0 and outcome.records == []
            assert outcome.words_verified == outcome.words_due
            if sweep.verifies and TESTS[test].dense:
                assert outcome.words_verified == len(memory)


@pytest.mark.slow
@pytest.mark.parametrize("test", range(12))
@pytest.mark.parametrize("when", ["early", "last"])
def test_flipped_bits_are_each_reported_once(sweeper, test, when):
    sweeps = plan(test, RAGGED)
    # Test 5's moves would carry an early flip elsewhere.
    flip_before = 1 if when == "early" and test != 5 else len(sweeps) - 1
    with region(sweeper, RAGGED) as chunks:
        spans = spans_of(chunks)
        edges = [reference.words_of(sweeps[0].steps[0].part, span)[[0, -1]] for span in spans]
        values = sorted({int(2 * word + end) for pair in edges for end, word in enumerate(pair)})
        bits = {value: (63 + 9 * number) % 64 for number, value in enumerate(values)}
        outcomes = []
        for number, sweep in enumerate(sweeps):
            if number == flip_before:
                sound = contents(sweeper, chunks).ravel()
                damaged = sound.copy()
                damaged[values] ^= np.array([1 << bits[value] for value in values], np.uint64)
                overwrite(sweeper, chunks, damaged.reshape(-1, 2))
            outcomes.append(sweeper.run(sweep, chunks))
    found = outcomes[flip_before]
    assert sum(outcome.mismatches for outcome in outcomes) == found.mismatches == len(values)
    assert sorted(found.records) == [(8 * v, sound[v], damaged[v], damaged[v]) for v in values]
    assert found.bit_flips == [list(bits.values()).count(bit) for bit in range(64)]
    assert min(area.first_offset for area in found.areas) == 8 * values[0]
    assert max(area.last_offset for area in found.areas) == 8 * values[-1]


def test_a_bit_damaged_between_moves_is_carried_to_the_end(sweeper):
    with region(sweeper, [65536]) as chunks:
        wrong = 0
        for number, sweep in enumerate(plan(5, [65536])):
            if number == 21:
                memory = contents(sweeper, chunks)
                memory[5, 0] ^= 4
                overwrite(sweeper, chunks, memory)
            wrong += sweeper.run(sweep, chunks).mismatches
    assert wrong == 2


@pytest.mark.slow
def test_a_wholly_wrong_region_has_an_exact_count_and_a_bounded_log(sweeper):
    sizes = [65536 + 16] * 40 + [4 << 20]  # More chunks than one batch.
    fill, _ = chain(patterns.scrambled, [0], KEY)
    _, verify = chain(patterns.solid, [0])
    with region(sweeper, sizes) as chunks:
        sweeper.run(fill, chunks)
        memory = contents(sweeper, chunks).ravel()
        outcome = sweeper.run(verify, chunks)
    assert outcome.mismatches == len(memory)
    assert outcome.bit_flips == [np.count_nonzero(memory >> bit & 1) for bit in range(64)]
    assert len({record.offset for record in outcome.records}) == len(outcome.records) == 64
    assert all(record.actual == memory[record.offset // 8] for record in outcome.records)


@pytest.mark.parametrize("test", [1, 6, 7, 8, 11])
@pytest.mark.parametrize("start", [2**28 - 512, 2**32 - 512, 2**40 + 4])
def test_indices_are_64_bits_wide(sweeper, test, start):
    """A small chunk stands in for the far end of a huge region."""
    span = Span(start, 1024)
    fill, *_, verify = TESTS[test].sweeps(Setup(KEY, 2))
    step = fill.steps[0]
    with region(sweeper, [16 * span.words]) as chunks:
        sweeper._run_batch(step, chunks, [span], Outcome())
        expected = reference.pattern(step, step.write, start + np.arange(span.words))
        assert np.array_equal(contents(sweeper, chunks), expected)
        last = verify.steps[0]
        damaged = reference.pattern(last, last.expect, start + np.arange(span.words))
        damaged[-1, 1] ^= 1
        overwrite(sweeper, chunks, damaged)
        sweeper._run_batch(last, chunks, [span], outcome := Outcome())
    assert [record.offset for record in outcome.records] == [16 * (start + span.words) - 8]


def test_a_launch_that_never_ran_leaves_a_shortfall(sweeper, monkeypatch):
    fill, verify = chain(patterns.solid, [KEY])
    with region(sweeper, [4096, 4096]) as chunks:
        sweeper.run(fill, chunks)
        launch = sweeper.queue.launch
        monkeypatch.setattr(sweeper.queue, "launch", lambda launches: launch(launches[:-1]))
        outcome = sweeper.run(verify, chunks)
    assert (outcome.words_due, outcome.words_verified) == (512, 256)
