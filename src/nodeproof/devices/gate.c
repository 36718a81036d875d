/* Holds its stream until the host sets flags[0]. Each look crosses the bus, so it gives up after
   some seconds, and then sets flags[1]. */
KERNEL void gate(GLOBAL u32 *flags)
{
    for (u32 look = 0; look < 8000000; look++)
        if (((volatile GLOBAL u32 *)flags)[0])
            return;
    flags[1] = 1;
}
