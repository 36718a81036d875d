/* Fills and checks the words that a transfer carries. payload.py lays the tally out. */
KERNEL void fill(GLOBAL word *data, u64 count, u64 key)
{
#pragma unroll
    for (u32 k = 0; k < ITEMS; k++) {
        const u64 item = GROUP * (THREADS * ITEMS) + k * THREADS + THREAD;
        word next;
        next.x = pattern(2 * item, key);
        next.y = pattern(2 * item + 1, key);
        if (item < count)
            data[item] = next;
    }
}

KERNEL void check(GLOBAL const word *data, GLOBAL u32 *total, u64 count, u64 key, u64 stale_key)
{
    SHARED u32 tally[$FIELDS];
    for (u32 field = THREAD; field < $FIELDS; field += THREADS)
        tally[field] = 0;
    BARRIER();

    u32 checked = 0;
#pragma unroll
    for (u32 k = 0; k < ITEMS; k++) {
        const u64 item = GROUP * (THREADS * ITEMS) + k * THREADS + THREAD;
        if (item < count) {
            const word seen = data[item];
            checked++;
            if (seen.x != pattern(2 * item, key) || seen.y != pattern(2 * item + 1, key)) {
                ATOMIC_ADD(tally + $WRONG, 1u);
                ATOMIC_MAX(tally + $NOT_FIRST, ~(u32)item);
                if (seen.x == pattern(2 * item, stale_key)
                    && seen.y == pattern(2 * item + 1, stale_key))
                    ATOMIC_ADD(tally + $UNTOUCHED, 1u);
                if (!(seen.x | seen.y))
                    ATOMIC_ADD(tally + $ZERO, 1u);
            }
        }
    }

    ATOMIC_ADD(tally + $CHECKED, checked);
    BARRIER();
    for (u32 field = THREAD; field < $FIELDS; field += THREADS) {
        if (tally[field] && field == $NOT_FIRST)
            ATOMIC_MAX(total + field, tally[field]);
        else if (tally[field])
            ATOMIC_ADD(total + field, tally[field]);
    }
}
