"""What a sweep should do, in numpy, written from the steps' descriptions and not from `ranks`."""

import numpy as np

from nodeproof.checks.memtest.sweeps import BLOCK_WORDS, Half, Move, Probes, Section


def words_of(part, chunk):
    """The region's word numbers that `part` takes from `chunk`."""
    local = np.arange(chunk.words)
    words = chunk.start + local
    if isinstance(part, Half):
        return words[(words >> part.bit) & 1 == part.is_set]
    if isinstance(part, Probes):
        return words[np.isin(local % BLOCK_WORDS, part.offsets)]
    if isinstance(part, Section):
        low, high, rest = np.split(words, [chunk.half, 2 * chunk.half])
        return {"low": low, "high": high, "rest": rest}[part.which]
    return words


def moved_words(move, chunk):
    """Sources and their targets."""
    low, high = words_of(Section("low"), chunk), words_of(Section("high"), chunk)
    source, target = (low, high) if move.upward else (high, low)
    return np.roll(source, move.rotation), target


def pattern(step, variant, words):
    """The two values of each word."""
    index = (2 * words[:, None] + [0, 1]).astype(np.uint64)
    key, variant = (np.full_like(index, number) for number in (step.key, variant))
    return step.formula(index, key, variant)


def apply(sweep, memory, spans):
    """Runs a sweep on an array of (words, 2). Returns how many values were wrong."""
    wrong = 0
    for step in sweep.steps:
        for chunk in spans:
            if isinstance(step, Move):
                source, target = moved_words(step, chunk)
                memory[target] = memory[source]
                continue
            words = words_of(step.part, chunk)
            if step.expect is not None:
                wrong += np.count_nonzero(memory[words] != pattern(step, step.expect, words))
            if step.write is not None:
                memory[words] = pattern(step, step.write, words)
    return wrong
