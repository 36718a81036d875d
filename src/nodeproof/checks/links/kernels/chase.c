/* Each load gives the next one's line, so none can overlap. The sum proves the walk. */
KERNEL void chase(GLOBAL const u64 *lines, GLOBAL u64 *sum, u64 mask, u64 steps)
{
    u64 value = 0, total = 0;
    for (u64 step = 0; step < steps; step++) {
        value = ((volatile GLOBAL const u64 *)lines)[(value & mask) * 16];
        total += value;
    }
    *sum = total;
}
