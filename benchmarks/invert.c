/* Inverts 1 GiB in place on all cores, on huge pages, and prints GB/s (read + written). */
#include <omp.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>

int main(void)
{
    const size_t bytes = (size_t)1 << 30, count = bytes / 8;
    const int warm_up = 2, rounds = 20;
    uint64_t *data = mmap(0, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED)
        return 1;
    madvise(data, bytes, MADV_HUGEPAGE);

    double start = 0;
    for (int round = -warm_up; round < rounds; round++) {
        if (round == 0)
            start = omp_get_wtime();
#pragma omp parallel for schedule(static)
        for (size_t i = 0; i < count; i++)
            data[i] = ~data[i];
    }
    printf("%f\n", 2.0 * bytes * rounds / (omp_get_wtime() - start) / 1e9);
    return data[count / 2] != 0;
}
