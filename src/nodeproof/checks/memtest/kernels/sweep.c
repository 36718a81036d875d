/* Verifies and writes a pattern. Neighbouring threads take neighbouring 16-byte words. */
KERNEL void $name(GLOBAL word *data, GLOBAL u64 *log, GLOBAL const u32 *probes, u64 probe_count,
                  u64 slot, u64 start, u64 first, u64 count, u64 gaps, u64 side,
                  u64 key, u64 expect, u64 write)
{
    const u64 mine = GROUP * (THREADS * ITEMS) + THREAD;
    u64 places[ITEMS];
    word seen[ITEMS];

    /* All loads are issued before the first is used, which hides their latency. */
#pragma unroll
    for (u32 k = 0; k < ITEMS; k++) {
        const u64 item = mine + k * THREADS;
        if (item < count) {
#if $sparse
            const u32 block = (u32)item / (u32)probe_count;
            places[k] = ((u64)block << 16) + probes[(u32)item - block * (u32)probe_count];
#else
            const u64 rank = first + item;
            places[k] = rank + (rank & gaps) + side - start;
#endif
#if $verifies
            seen[k] = data[places[k]];
#endif
        }
    }

#if $verifies
    SHARED u32 tally[TALLY_FIELDS];
    u32 verified = 0;
    for (u32 field = THREAD; field < TALLY_FIELDS; field += THREADS)
        tally[field] = 0;
    BARRIER();
#endif

#pragma unroll
    for (u32 k = 0; k < ITEMS; k++) {
        if (mine + k * THREADS < count) {
            const u64 index = 2 * (start + places[k]);
#if $verifies
            const u64 low = pattern(index, key, expect), high = pattern(index + 1, key, expect);
            if (seen[k].x != low)
                note(log, tally, (GLOBAL u64 *)data, start, 2 * places[k], low, seen[k].x);
            if (seen[k].y != high)
                note(log, tally, (GLOBAL u64 *)data, start, 2 * places[k] + 1, high, seen[k].y);
            verified++;
#endif
#if $writes
            word next;
            next.x = pattern(index, key, write);
            next.y = pattern(index + 1, key, write);
            data[places[k]] = next;
#endif
        }
    }

#if $verifies
    /* One sum for the group, so that a wholly bad card does not queue at the log. */
    ATOMIC_ADD(tally + VERIFIED, verified);
    BARRIER();
    GLOBAL u32 *total = (GLOBAL u32 *)(log + TALLIES_AT) + slot * TALLY_FIELDS;
    for (u32 field = THREAD; field < TALLY_FIELDS; field += THREADS) {
        if (tally[field] && (field == NOT_LOWEST || field == HIGHEST))
            ATOMIC_MAX(total + field, tally[field]);
        else if (tally[field])
            ATOMIC_ADD(total + field, tally[field]);
    }
#endif
}
