/* The C subset that builds as CUDA, as OpenCL and, for helpers and argument structs, as host C. */
#ifndef VXM_KERNEL_DIALECT_H
#define VXM_KERNEL_DIALECT_H

/* The buffers that every kernel takes, in the order of vxm_launch.buffers. */
#define VXM_BUFFERS                                                                      \
    GLOBAL const char *RESTRICT in, GLOBAL char *out, GLOBAL const char *RESTRICT table, \
        GLOBAL char *scratch, GLOBAL const char *RESTRICT side0, GLOBAL const char *RESTRICT side1

#if defined(__OPENCL_VERSION__)

#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#pragma OPENCL FP_CONTRACT OFF
typedef char int8_t;
typedef uchar uint8_t;
typedef short int16_t;
typedef ushort uint16_t;
typedef int int32_t;
typedef uint uint32_t;
typedef long int64_t;
typedef ulong uint64_t;
#define VXM_ON_GPU
#define INLINE static inline __attribute__((always_inline))
#define GLOBAL __global
#define SHARED __local
#define IN_SHARED __local
#define RESTRICT restrict
#define UNROLL _Pragma("unroll")
#define KERNEL(name, threads, arguments) \
    __kernel __attribute__((reqd_work_group_size(threads, 1, 1))) void name(VXM_BUFFERS, arguments)
#define THREAD ((int)get_local_id(0))
#define BLOCK ((uint32_t)get_group_id(0))
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE)
#define ATOMIC_MAX(address, value) atomic_max(address, value)

#elif defined(__CUDACC__)

#include <stdint.h>
#define VXM_ON_GPU
#define INLINE __device__ __forceinline__
#define GLOBAL
#define SHARED __shared__
#define IN_SHARED
#define RESTRICT __restrict__
#define UNROLL _Pragma("unroll")
#define KERNEL(name, threads, arguments) \
    extern "C" __global__ __launch_bounds__(threads) void name(VXM_BUFFERS, arguments)
#define THREAD ((int)threadIdx.x)
#define BLOCK (blockIdx.x)
#define BARRIER() __syncthreads()
#define ATOMIC_MAX(address, value) atomicMax(address, value)

#else

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

#include <voxmill.h>
#define INLINE static inline __attribute__((always_inline))
#define GLOBAL
#define UNROLL _Pragma("GCC unroll 16")

#endif

#ifdef VXM_ON_GPU
/* The values of vxm_type, which the public header fixes for good. */
enum {
    VXM_UINT8,
    VXM_INT8,
    VXM_UINT16,
    VXM_INT16,
    VXM_UINT32,
    VXM_INT32,
    VXM_FLOAT32,
    VXM_FLOAT64
};
#endif

#endif
