// CUB's sum of int32 into int64, timed as nodeproof times its own: runs back to back between two
// events, and the median of 15 samples. Prints microseconds for each count of elements given.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include <cub/device/device_reduce.cuh>

static void must(cudaError_t status)
{
    if (status != cudaSuccess) {
        fprintf(stderr, "%s\n", cudaGetErrorString(status));
        exit(1);
    }
}

// Each odd element undoes its neighbour but for 1, so the sum is known.
__global__ void fill(int *data, int count)
{
    const int item = blockIdx.x * blockDim.x + threadIdx.x;
    const int noise = (int)((unsigned)(item / 2) * 2654435761u) / 2;
    if (item < count)
        data[item] = item % 2 ? 1 - noise : noise;
}

static float microseconds(int count)
{
    const int runs = count > 1 << 26 ? 1 : 32;
    int *data;
    long long *total, seen;
    void *scratch = nullptr;
    size_t scratch_bytes = 0;
    cudaEvent_t start, end;
    must(cudaEventCreate(&start));
    must(cudaEventCreate(&end));
    must(cudaMalloc(&data, sizeof(int) * count));
    must(cudaMalloc(&total, sizeof seen));
    fill<<<(count + 255) / 256, 256>>>(data, count);
    must(cub::DeviceReduce::Sum(scratch, scratch_bytes, data, total, count));
    must(cudaMalloc(&scratch, scratch_bytes));

    std::vector<float> samples(15);
    for (float &sample : samples) {
        // An untimed run keeps the GPU busy while the timed ones are queued.
        must(cub::DeviceReduce::Sum(scratch, scratch_bytes, data, total, count));
        must(cudaMemsetAsync(total, 0xff, sizeof seen));
        must(cudaEventRecord(start));
        for (int run = 0; run < runs; run++)
            must(cub::DeviceReduce::Sum(scratch, scratch_bytes, data, total, count));
        must(cudaEventRecord(end));
        must(cudaMemcpy(&seen, total, sizeof seen, cudaMemcpyDeviceToHost));
        must(cudaEventElapsedTime(&sample, start, end));
        if (seen != count / 2) {
            fprintf(stderr, "CUB's sum is %lld, not %d\n", seen, count / 2);
            exit(1);
        }
    }
    must(cudaFree(scratch));
    must(cudaFree(total));
    must(cudaFree(data));
    std::sort(samples.begin(), samples.end());
    return 1000 * samples[samples.size() / 2] / runs;
}

int main(int count, char **words)
{
    for (int word = 1; word < count; word++)
        printf("%f\n", microseconds(atoi(words[word])));
}
