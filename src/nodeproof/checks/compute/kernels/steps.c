/* A group of threads takes $events events, and keeps all their currents in shared memory.
   Momenta lie as [event][particle][component]. */
typedef struct ALIGNED(16) { $real v[$width]; } piece;
typedef struct ALIGNED($pair_bytes) { $real v[2]; } pair;
typedef struct { $real v[1]; } single;
/* Eight 16-bit addresses. */
typedef struct ALIGNED(16) { u32 v[4]; } columns;

KERNEL_AMONG($groups) void evaluate(GLOBAL const $real *momenta, GLOBAL $real *values,
                                    GLOBAL const columns *table)
{
    SCRATCH(memory, $scratch_bytes);
    LOCAL $real *s = (LOCAL $real *)memory;
    for (u32 at = THREAD; at < $events * $numbers; at += THREADS) {
        const $real factor = at % $numbers < 8 ? -$scale : $scale;
        s[$momenta_at + at / 4 * $width + at % 4 / $width * $momenta_stride + at % $width] =
            factor * momenta[GROUP * ($events * $numbers) + at];
    }

    $real total = 0;
#pragma unroll 1
    for (u32 round = 0; round < $rounds; round++) {
        for (u32 at = THREAD; at < $events * $chosen; at += THREADS)
            s[$choices_at + at] = round >> at % ($chosen + !$chosen) & 1;
$steps
        /* Every thread adds: PoCL miscompiles a branch that is taken across the loop's end. */
        BARRIER();
        total += s[$totals_at + THREAD % $events];
    }
    if (THREAD < $events)
        values[GROUP * $events + THREAD] = total;
}
