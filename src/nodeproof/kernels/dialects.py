"""The few names in which the vendors' C differs. Kernels use these, and no others."""

from nodeproof.kernels.program import Program

_CUDA = """
typedef unsigned int u32;
typedef unsigned long long u64;
typedef ulonglong2 word;
#define U64(digits) digits##ULL
#define KERNEL extern "C" __global__ __launch_bounds__(THREADS)
#define INLINE static __device__ __forceinline__
#define OUTLINE static __device__ __noinline__
#define GLOBAL
#define LOCAL
#define SHARED __shared__
#define GROUP ((u64)blockIdx.x)
#define THREAD ((u32)threadIdx.x)
#define BARRIER() __syncthreads()
#define ATOMIC_ADD(place, value) atomicAdd(place, value)
#define ATOMIC_MAX(place, value) atomicMax(place, value)
"""

_PRELUDES = {"cuda": _CUDA}


def c_source(program: Program, dialect: str, threads: int) -> str:
    shape = f"#define THREADS {threads}\n#define ITEMS {program.items_per_thread}\n"
    return shape + _PRELUDES[dialect] + program.c()
