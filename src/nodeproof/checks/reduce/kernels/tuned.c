/* A group sums `rounds` neighbouring tiles, and adds that to the counters of programs.py. */
#define TILE (THREADS * ITEMS)
#define GATHERERS (THREADS < 16 ? THREADS : 16)

#if $IS_FLOAT
typedef double total;
#else
typedef u64 total;
#endif

INLINE total sum_of_half(u64 bits)
{
    union { u64 bits; $element parts[$PER_WORD / 2]; } view;
    view.bits = bits;
    total sum = (total)view.parts[0];
#if $PER_WORD == 4
    sum += (total)view.parts[1];
#endif
    return sum;
}

KERNEL void tuned(GLOBAL const word *data, GLOBAL u64 *totals, u64 run, u64 count, u64 rounds)
{
    SHARED total sums[THREADS];
    const u64 words = count / $PER_WORD, first = GROUP * rounds * TILE;
    /* No group starts beyond the last whole word. */
    const u64 rest = words - first;
    u32 left = (u32)(rest < rounds * TILE ? rest : rounds * TILE);
    GLOBAL const word *tile = data + first;
    total sum = 0;

    /* A whole tile needs no guards, so all its loads are in flight before the first is used. */
#pragma unroll 1
    for (; left >= TILE; left -= TILE, tile += TILE) {
        word seen[ITEMS];
#pragma unroll
        for (u32 k = 0; k < ITEMS; k++)
            seen[k] = (tile + THREAD)[k * THREADS];
#pragma unroll
        for (u32 k = 0; k < ITEMS; k++)
            sum += sum_of_half(seen[k].x) + sum_of_half(seen[k].y);
    }
#pragma unroll 1
    for (u32 item = THREAD; item < left; item += THREADS) {
        const word seen = tile[item];
        sum += sum_of_half(seen.x) + sum_of_half(seen.y);
    }
    if (GROUP == 0)
#pragma unroll 1
        for (u64 item = words * $PER_WORD + THREAD; item < count; item += THREADS)
            sum += (total)((GLOBAL const $element *)data)[item];

    /* Barriers alone order this, so any width of warp will do. */
    sums[THREAD] = sum;
    BARRIER();
    if (THREAD < GATHERERS) {
#pragma unroll
        for (u32 other = GATHERERS; other < THREADS; other += GATHERERS)
            if (THREAD + other < THREADS)
                sum += sums[THREAD + other];
        sums[THREAD] = sum;
    }
    BARRIER();
    if (THREAD == 0) {
#pragma unroll
        for (u32 other = 1; other < GATHERERS; other++)
            sum += sums[other];
#if $IS_FLOAT
        const double scaled = sum * $COARSE;
        const long coarse = (long)scaled;
        ATOMIC_ADD_64(totals + 2 * run, (u64)coarse);
        ATOMIC_ADD_64(totals + 2 * run + 1, (u64)(long)((scaled - (double)coarse) * $FINE));
#else
        ATOMIC_ADD_64(totals + 2 * run, sum);
#endif
    }
}
