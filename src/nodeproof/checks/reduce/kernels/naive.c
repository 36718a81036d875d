/* The textbook sum: a thread and an atomic add for each element. */
KERNEL void naive(GLOBAL const $element *data, GLOBAL u64 *totals, u64 run, u64 count, u64 rounds)
{
    const u64 item = GROUP * THREADS + THREAD;
    if (item < count)
        ATOMIC_ADD_64(totals + 2 * run, (u64)data[item]);
}
