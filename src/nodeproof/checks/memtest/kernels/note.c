/* Counts one wrong value, and records it while the log has room. log.py lays the log out. */
OUTLINE void note(GLOBAL u64 *log, LOCAL u32 *tally, GLOBAL u64 *values, u64 start, u64 place,
                  u64 expected, u64 actual)
{
    const u32 earlier = ATOMIC_ADD(tally + WRONG, 1u);
    ATOMIC_MAX(tally + NOT_LOWEST, ~(u32)place);
    ATOMIC_MAX(tally + HIGHEST, (u32)place);
    /* Each thread starts at another bit, so that neighbours do not fight over one counter. */
#pragma unroll 1
    for (u32 step = 0; step < 64; step++) {
        const u32 bit = (step + THREAD) & 63;
        if (((expected ^ actual) >> bit) & 1)
            ATOMIC_ADD(tally + BITS + bit, 1u);
    }

    /* A group that has seen a log's worth of its own need not ask. */
    if (earlier >= MAX_RECORDS)
        return;
    const u32 number = ATOMIC_ADD((GLOBAL u32 *)log, 1u);
    if (number < MAX_RECORDS) {
        GLOBAL u64 *record = log + RECORDS_AT + 4 * number;
        record[0] = 2 * start + place;
        record[1] = expected;
        record[2] = actual;
        record[3] = ((volatile GLOBAL u64 *)values)[place];
    }
}
