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
#define ATOMIC_ADD_64(place, value) atomicAdd(place, value)
#define ATOMIC_MAX(place, value) atomicMax(place, value)
#define KERNEL_AMONG(groups) extern "C" __global__ __launch_bounds__(THREADS, groups)
#define ALIGNED(bytes) __align__(bytes)
#define SCRATCH(name, bytes) extern __shared__ word name[]
#define MATH_double(name) name
#define MATH_float(name) name##f
"""

# Only what clang itself knows, so that it builds with ROCm's headers and without.
_HIP = r"""
typedef unsigned int u32;
typedef unsigned long long u64;
typedef u64 word __attribute__((ext_vector_type(2)));
#define U64(digits) digits##ULL
#define KERNEL extern "C" __attribute__((global, amdgpu_flat_work_group_size(THREADS, THREADS)))
#define INLINE static inline __attribute__((device, always_inline))
#define OUTLINE static __attribute__((device, noinline))
#define GLOBAL
#define LOCAL
#define SHARED __attribute__((shared))
#define GROUP ((u64)__builtin_amdgcn_workgroup_id_x())
#define THREAD ((u32)__builtin_amdgcn_workitem_id_x())
#define BARRIER() (__builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup"), \
                   __builtin_amdgcn_s_barrier(), \
                   __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup"))
#define ATOMIC_ADD(place, value) \
    __hip_atomic_fetch_add(place, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT)
#define ATOMIC_ADD_64(place, value) ATOMIC_ADD(place, value)
#define ATOMIC_MAX(place, value) \
    __hip_atomic_fetch_max(place, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT)
#define KERNEL_AMONG(groups) KERNEL
#define ALIGNED(bytes) __attribute__((aligned(bytes)))
#define SCRATCH(name, bytes) SHARED word name[(bytes) / 16]
#define MATH_double(name) __builtin_##name
#define MATH_float(name) __builtin_##name##f
"""

_OPENCL = """
typedef uint u32;
typedef ulong u64;
typedef ulong2 word;
#define U64(digits) digits##UL
#define KERNEL __kernel __attribute__((reqd_work_group_size(THREADS, 1, 1)))
#define INLINE
#define OUTLINE __attribute__((noinline))
#define GLOBAL __global
#define LOCAL __local
#define SHARED __local
#define GROUP ((u64)get_group_id(0))
#define THREAD ((u32)get_local_id(0))
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE)
#define ATOMIC_ADD(place, value) atomic_add(place, value)
#define ATOMIC_MAX(place, value) atomic_max(place, value)
#define KERNEL_AMONG(groups) KERNEL
#define ALIGNED(bytes) __attribute__((aligned(bytes)))
#define SCRATCH(name, bytes) SHARED word name[(bytes) / 16]
#define MATH_double(name) name
#define MATH_float(name) name
#pragma OPENCL FP_CONTRACT OFF
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
#ifdef cl_khr_int64_base_atomics
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#define ATOMIC_ADD_64(place, value) atom_add(place, value)
#else
/* Each half by itself, with the carry. The counter is right once the kernel has ended. */
void add_by_halves(GLOBAL u32 *halves, u64 value)
{
    const u32 low = (u32)value, before = atomic_add(halves, low);
    atomic_add(halves + 1, (u32)(value >> 32) + (before + low < low));
}
#define ATOMIC_ADD_64(place, value) add_by_halves((GLOBAL u32 *)(place), value)
#endif
"""

_PRELUDES = {"cuda": _CUDA, "hip": _HIP, "opencl": _OPENCL}


def c_source(program: Program, dialect: str, threads: int) -> str:
    shape = f"#define THREADS {threads}\n#define ITEMS {program.items_per_thread}\n"
    return shape + _PRELUDES[dialect] + program.c()
