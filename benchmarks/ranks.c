/* Two ranks in plain C. Prints the 8-byte latency in us, and the one-way rate at 16 MiB in GB/s.
   The window and its slots are those of nodeproof comm bandwidth. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { SAMPLES = 151, TRIPS = 1000, WINDOW = 32, SIZE = 16 << 20, WINDOWS = 5 };

static int ascending(const void *a, const void *b)
{
    return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b);
}

static double median(double *values, int count)
{
    qsort(values, count, sizeof *values, ascending);
    return values[count / 2];
}

static double latency_us(int rank)
{
    double samples[SAMPLES];
    char out[8] = {0}, in[8];
    for (int sample = 0; sample < SAMPLES; sample++) {
        MPI_Barrier(MPI_COMM_WORLD);
        const double start = MPI_Wtime();
        for (int trip = 0; trip < TRIPS; trip++) {
            if (rank == 0)
                MPI_Send(out, 8, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
            MPI_Recv(in, 8, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            if (rank == 1)
                MPI_Send(out, 8, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
        }
        samples[sample] = (MPI_Wtime() - start) / (2 * TRIPS) * 1e6;
    }
    return median(samples, SAMPLES);
}

static double rate_gb_s(int rank)
{
    const size_t bytes = (size_t)WINDOW * SIZE;
    char *slots = mmap(0, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(slots, bytes, MADV_HUGEPAGE);
    MPI_Request requests[WINDOW];
    MPI_Status statuses[WINDOW];
    double samples[WINDOWS];
    for (int sample = -1; sample < WINDOWS; sample++) {
        memset(slots, sample + rank + 2, bytes);
        MPI_Barrier(MPI_COMM_WORLD);
        const double start = MPI_Wtime();
        for (size_t n = 0; n < WINDOW; n++) {
            if (rank == 0)
                MPI_Isend(slots + n * SIZE, SIZE, MPI_BYTE, 1, 0, MPI_COMM_WORLD, requests + n);
            else
                MPI_Irecv(slots + n * SIZE, SIZE, MPI_BYTE, 0, 0, MPI_COMM_WORLD, requests + n);
        }
        MPI_Waitall(WINDOW, requests, statuses);
        MPI_Barrier(MPI_COMM_WORLD);
        if (sample >= 0)
            samples[sample] = bytes / (MPI_Wtime() - start) / 1e9;
    }
    return median(samples, WINDOWS);
}

int main(int count, char **arguments)
{
    int rank;
    MPI_Init(&count, &arguments);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    const double figure = strcmp(arguments[1], "latency") ? rate_gb_s(rank) : latency_us(rank);
    if (rank == 0)
        printf("%f\n", figure);
    return MPI_Finalize();
}
