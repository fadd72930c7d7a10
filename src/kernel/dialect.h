/* The C subset that builds as CUDA, as OpenCL and, for helpers and argument structs, as host C. */
#ifndef VXM_KERNEL_DIALECT_H
#define VXM_KERNEL_DIALECT_H

/* The buffers that every kernel takes, in the order of vxm_launch.buffers. */
#define VXM_BUFFERS                                                                      \
    GLOBAL const char *RESTRICT in, GLOBAL char *out, GLOBAL const char *RESTRICT table, \
        GLOBAL char *scratch, GLOBAL const char *RESTRICT operand0,                      \
        GLOBAL const char *RESTRICT operand1

#if defined(__OPENCL_VERSION__)

#ifdef VXM_NO_FLOAT64
/* For a device that lacks float64 or 64-bit atomics. Arguments keep their layout, and AS_REAL reads
 * them. Any arithmetic on a double fails to compile. */
typedef struct stored_double {
    ulong bits;
} stored_double;
#define double stored_double
#else
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#pragma OPENCL EXTENSION cl_khr_int64_extended_atomics : enable
#define ATOMIC_MAX64(address, value) atom_max(address, (uint64_t)(value))
#define ATOMIC_ADD64(address, value) atom_add(address, (uint64_t)(value))
#endif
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
/* One that keeps to as few registers as let that many blocks share a multiprocessor. */
#define CROWDED_KERNEL(name, threads, blocks, arguments) KERNEL(name, threads, arguments)
#define THREAD ((int)get_local_id(0))
#define BLOCK ((uint32_t)get_group_id(0))
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE)
/* After this one, a block's threads also see what the others wrote to global memory. */
#define FULL_BARRIER() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#define ATOMIC_MAX(address, value) atomic_max(address, value)
#define ATOMIC_ADD(address, value) atomic_add(address, value)
#define ATOMIC_CLAIM(address, value) atomic_cmpxchg(address, 0, value)
#define ATOMIC_OR(address, value) atomic_or(address, value)
#define LEADING_ZEROS(bits) ((int)clz(bits))
#define ONES_IN_32(bits) ((int)popcount(bits))
#define ONES_IN_64(bits) ((int)popcount(bits))
/* Of uint32, as one instruction that is not rearranged. */
#define MULTIPLY_ADD(a, b, c) ((a) * (b) + (c))
/* The same, of floats, if `on`: with no branch. */
#define FMA_IF(on, a, b, c, otherwise) ((on) ? fma(a, b, c) : (otherwise))
/* An int64 that the compiler does not take apart and add up in another order. */
#define AS_IT_IS(value) (value)
/* What is computed from this uint32 is computed here, and not before the loop in more registers. */
#define KEEP_IN_LOOP(variable) ((void)0)
/* A uint16 as a uint32, with no instruction more wherever it is used. */
#define LOAD_WIDENED(address) ((uint32_t) * (address))
/* Of what no kernel is writing, where the compiler cannot see that. */
#define LOAD_FLOAT(address) (*(address))
#define PREFETCH(address) ((void)0)
/* Of what is not read again, so that it leaves the cache first. */
#define STORE_ONCE(address, value) (*(address) = (value))
/* To a few last bits, which differ between devices. */
#define ROUGH_EXP2(value) native_exp2(value)
/* Two uint16 in one register. */
typedef ushort2 pair;
#define PAIR_OF(bits) as_ushort2(bits)
#define BITS_OF_PAIR(both) as_uint(both)
#define PAIR_MIN(a, b) min(a, b)
#define PAIR_MAX(a, b) max(a, b)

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
#define CROWDED_KERNEL(name, threads, blocks, arguments) \
    extern "C" __global__ __launch_bounds__(threads, blocks) void name(VXM_BUFFERS, arguments)
#define THREAD ((int)threadIdx.x)
#define BLOCK (blockIdx.x)
#define BARRIER() __syncthreads()
#define FULL_BARRIER() __syncthreads()
#define ATOMIC_MAX(address, value) atomicMax(address, value)
#define ATOMIC_ADD(address, value) atomicAdd(address, value)
#define ATOMIC_CLAIM(address, value) atomicCAS(address, 0, value)
#define ATOMIC_MAX64(address, value) \
    atomicMax((unsigned long long *)(address), (unsigned long long)(value))
#define ATOMIC_ADD64(address, value) \
    atomicAdd((unsigned long long *)(address), (unsigned long long)(value))
#define ATOMIC_OR(address, value) atomicOr(address, value)
#define LEADING_ZEROS(bits) __clz(bits)
#define ONES_IN_32(bits) __popc(bits)
#define ONES_IN_64(bits) __popcll(bits)
INLINE uint32_t MULTIPLY_ADD(uint32_t a, uint32_t b, uint32_t c)
{
    asm("mad.lo.u32 %0, %1, %2, %0;" : "+r"(c) : "r"(a), "r"(b));
    return c;
}
INLINE float FMA_IF(bool on, float a, float b, float c, float otherwise)
{
    asm("{.reg .pred on; setp.ne.s32 on, %1, 0; @on fma.rn.f32 %0, %2, %3, %4;}"
        : "+f"(otherwise)
        : "r"((int)on), "f"(a), "f"(b), "f"(c));
    return otherwise;
}
INLINE int64_t AS_IT_IS(int64_t value)
{
    asm("" : "+l"(value));
    return value;
}
#define KEEP_IN_LOOP(variable) asm volatile("" : "+r"(variable))
INLINE uint32_t LOAD_WIDENED(const uint16_t *address)
{
    uint32_t value;
    asm volatile("ld.global.nc.u16 %0, [%1];" : "=r"(value) : "l"(address));
    return value;
}
INLINE float LOAD_FLOAT(const float *address)
{
    float value;
    asm volatile("ld.global.nc.f32 %0, [%1];" : "=f"(value) : "l"(address));
    return value;
}
#define PREFETCH(address) asm volatile("prefetch.global.L2 [%0];" ::"l"(address))
#define STORE_ONCE(address, value) __stcs(address, value)
INLINE float ROUGH_EXP2(float value)
{
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(value));
    return value;
}
typedef uint32_t pair;
#define PAIR_OF(bits) (bits)
#define BITS_OF_PAIR(both) (both)
#define PAIR_MIN(a, b) __vminu2(a, b)
#define PAIR_MAX(a, b) __vmaxu2(a, b)

#else

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

#include <voxmill.h>
#define INLINE static inline __attribute__((always_inline))
#define GLOBAL
#define RESTRICT restrict
#define UNROLL _Pragma("GCC unroll 16")
/* GCC would unroll a short loop before it tries to make a vector of it. */
#define NO_UNROLL _Pragma("GCC unroll 1")
#define UNROLL_BY_4

#endif

#ifdef VXM_ON_GPU
#define UNROLL_BY_4 _Pragma("unroll 4")
#define NO_UNROLL _Pragma("unroll 1")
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
