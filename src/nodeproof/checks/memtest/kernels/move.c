/* Copies `count` words, rotated up. The stores are the aligned side. */
KERNEL void move(GLOBAL word *data, u64 source, u64 target, u64 count, u64 rotation)
{
    const u64 mine = GROUP * (THREADS * ITEMS) + THREAD;
    word seen[ITEMS];
#pragma unroll
    for (u32 k = 0; k < ITEMS; k++) {
        const u64 item = mine + k * THREADS;
        if (item < count)
            seen[k] = data[source + item - rotation + (item < rotation ? count : 0)];
    }
#pragma unroll
    for (u32 k = 0; k < ITEMS; k++) {
        const u64 item = mine + k * THREADS;
        if (item < count)
            data[target + item] = seen[k];
    }
}
