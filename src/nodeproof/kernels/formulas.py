"""Formulas that more than one check uses."""

from nodeproof.kernels.trace import Value


def mix(state: Value) -> Value:
    """SplitMix64's mixer. It is a bijection, so different states give different values."""
    state = (state ^ (state >> 30)) * 0xBF58476D1CE4E5B9
    state = (state ^ (state >> 27)) * 0x94D049BB133111EB
    return state ^ (state >> 31)
