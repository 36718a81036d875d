/* A group makes one tile of THREADS / 2 rows by 128 columns, and each thread 8 by 8 of it.
   engines.py describes the layout. */
#define ROWS (THREADS / 2)
#define COLUMNS 128
#define SLAB 8
#define B_LOADS (SLAB * COLUMNS / 4 / THREADS)
typedef struct ALIGNED(16) { $real v[4]; } quad;

KERNEL_AMONG($groups) void multiply(GLOBAL quad *c, GLOBAL const quad *a, GLOBAL const quad *b,
                                    u64 side, u64 depth)
{
    SHARED quad a_slab[SLAB * ROWS / 4], b_slab[SLAB * COLUMNS / 4];
    const u32 x = THREAD % 16, y = THREAD / 16, tiles = (u32)side / ROWS;
    a += (u64)((u32)GROUP % tiles) * depth * (ROWS / 4) + THREAD;
    b += (u64)((u32)GROUP / tiles) * depth * (COLUMNS / 4) + THREAD;

    $real sums[8][8];
#pragma unroll
    for (u32 n = 0; n < 64; n++)
        sums[n / 8][n % 8] = 0;
    quad a_next = *a, b_next[B_LOADS];
#pragma unroll
    for (u32 n = 0; n < B_LOADS; n++)
        b_next[n] = b[n * THREADS];

    for (u32 done = SLAB; done <= (u32)depth; done += SLAB) {
        a_slab[THREAD] = a_next;
#pragma unroll
        for (u32 n = 0; n < B_LOADS; n++)
            b_slab[n * THREADS + THREAD] = b_next[n];
        BARRIER();
        /* The next slab is on its way while this one is used. After the last, it is read again. */
        const u32 more = done < (u32)depth;
        a += more * (SLAB * ROWS / 4);
        b += more * (SLAB * COLUMNS / 4);
        a_next = *a;
#pragma unroll
        for (u32 n = 0; n < B_LOADS; n++)
            b_next[n] = b[n * THREADS];
#pragma unroll
        for (u32 k = 0; k < SLAB; k++) {
            const quad left[2] = {a_slab[k * ROWS / 4 + y], a_slab[k * ROWS / 4 + ROWS / 8 + y]};
            const quad right[2] = {b_slab[k * 32 + x], b_slab[k * 32 + 16 + x]};
#pragma unroll
            for (u32 n = 0; n < 64; n++)
                sums[n / 8][n % 8] = MATH_$real(fma)(
                    left[n / 32].v[n / 8 % 4], right[n % 8 / 4].v[n % 4], sums[n / 8][n % 8]);
        }
        BARRIER();
    }

    c += GROUP * (ROWS * COLUMNS / 4);
#pragma unroll
    for (u32 n = 0; n < 16; n++) {
        const u32 i = n / 2, j = n % 2 * 4;
        const quad out = {{sums[i][j], sums[i][j + 1], sums[i][j + 2], sums[i][j + 3]}};
        c[(i / 4 * ROWS / 2 + 4 * y + i % 4) * 32 + n % 2 * 16 + x] = out;
    }
}
