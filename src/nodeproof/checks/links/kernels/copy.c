/* Neighbouring threads copy neighbouring 16-byte words. */
KERNEL void copy(GLOBAL word *target, GLOBAL const word *source, u64 first, u64 count)
{
    const u64 mine = GROUP * (THREADS * ITEMS) + THREAD;
    word seen[ITEMS];
#pragma unroll
    for (u32 k = 0; k < ITEMS; k++)
        if (mine + k * THREADS < count)
            seen[k] = source[first + mine + k * THREADS];
#pragma unroll
    for (u32 k = 0; k < ITEMS; k++)
        if (mine + k * THREADS < count)
            target[first + mine + k * THREADS] = seen[k];
}
