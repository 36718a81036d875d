"""What each 64-bit value of the region should hold.

A formula takes the value's index, a key that is fixed for a test, and a variant that changes from
sweep to sweep. Nothing is stored for comparison, so any failure can be replayed from the seed.
"""

from collections.abc import Callable

from nodeproof.kernels.formulas import mix
from nodeproof.kernels.trace import Value

Formula = Callable[[Value, Value, Value], Value]

LOW_HALF = 0xFFFF_FFFF


def doubled(half: int) -> int:
    """A 32-bit pattern in both halves of a value."""
    return (half & LOW_HALF) * 0x1_0000_0001


def solid(index: Value, key: Value, variant: Value) -> Value:
    return variant


def own_address(index: Value, key: Value, variant: Value) -> Value:
    return (index << 3) ^ variant


def scrambled(index: Value, key: Value, variant: Value) -> Value:
    """No two values in the region are equal."""
    return mix(index + key) ^ variant


def rotating(index: Value, key: Value, variant: Value) -> Value:
    """The doubled `variant`, rotated one bit further in each 32-bit cell."""
    turn = (index << 1) & 31
    return ((variant >> (32 - turn)) & LOW_HALF) | ((variant >> (31 - turn)) << 32)


def blocks(index: Value, key: Value, variant: Value) -> Value:
    """One bit that steps every 64 bytes, inverted in odd values, moved up by `variant` values."""
    moved = index - variant
    return (doubled(1) << ((moved >> 3) & 31)) ^ (0 - (moved & 1))


def modulo_20(index: Value, key: Value, variant: Value) -> Value:
    """`key` in the 32-bit cells whose number is `variant` modulo 20, its inverse in the rest."""
    # Vector units cannot divide. 2^20 is 6 modulo 10, which folds any index below 2^48 into 32
    # bits, and there one multiplication gives the quotient.
    folded = ((index & 0xFFFFF) + ((index >> 20) & LOW_HALF) * 6) & LOW_HALF
    remainder = folded - ((folded * 0xCCCCCCCD) >> 35) * 10
    ones_if_chosen = 0 - (((remainder ^ (variant >> 1)) - 1) >> 63)
    return ~key ^ (ones_if_chosen & (LOW_HALF << ((variant & 1) << 5)))
