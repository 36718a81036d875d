/* A thread for each event. Momenta lie as [32 events][particle][component][event]. */
KERNEL_AMONG($groups) void evaluate(GLOBAL const $real *momenta, GLOBAL $real *values,
                                    GLOBAL const word *table)
{
    const u64 event = GROUP * THREADS + THREAD;
    GLOBAL const $real *given = momenta + event / 32 * 32 * $numbers + event % 32;
$body
}
