/* Vectors for the CPU kernels. Every *_simd.c is built once for each instruction set and precision,
 * and VXM_SIMD gives each build's functions their own names. */
#ifndef VXM_KERNEL_SIMD_H
#define VXM_KERNEL_SIMD_H

#include <string.h>

#include "kernel/scalar.h"

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#define VXM_JOIN(name, suffix) name##_##suffix
#define VXM_JOIN_EXPANDED(name, suffix) VXM_JOIN(name, suffix)
#define VXM_SIMD(name) VXM_JOIN_EXPANDED(name, VXM_SIMD_SUFFIX)

#if defined(__AVX512F__)
#define VECTOR_BYTES 64
#define X86(name) _mm512_##name
#elif defined(__AVX2__)
#define VECTOR_BYTES 32
#define X86(name) _mm256_##name
#else
#define VECTOR_BYTES 16
#endif

enum { LANES = VECTOR_BYTES * 8 / VXM_BITS };

typedef real vector __attribute__((vector_size(VECTOR_BYTES)));

INLINE vector splat(real value)
{
    /* Subtracting keeps the sign of a zero. */
    return value - (vector){0};
}

INLINE void store_vector(real *to, vector values)
{
    memcpy(to, &values, sizeof values);
}

typedef key key_vector __attribute__((vector_size(VECTOR_BYTES)));

/* settle_nan in each lane. */
INLINE vector settle_nans(vector values)
{
    const key_vector number = (key_vector)(values == values); // NOLINT(misc-redundant-expression)
    return (vector)(((key_vector)values & number) | (~number & QUIET_NAN_BITS));
}

/* The higher in each lane; `b` where `a` is NaN. */
INLINE vector higher_reals(vector a, vector b)
{
#if defined(X86) && VXM_BITS == 32
    return X86(max_ps)(a, b);
#else
    const key_vector first = (key_vector)(a > b);
    return (vector)(((key_vector)a & first) | ((key_vector)b & ~first));
#endif
}

/* Unsigned integers of any width. */
typedef long long bit_vector __attribute__((vector_size(VECTOR_BYTES)));

INLINE bit_vector load_bits(const char *from)
{
    bit_vector bits;
    memcpy(&bits, from, sizeof bits);
    return bits;
}

/* For a value with several uses, which GCC would load again for each. */
INLINE bit_vector load_once(const char *from)
{
    bit_vector bits = load_bits(from);
#if defined(X86)
    __asm__("" : "+v"(bits));
#endif
    return bits;
}

/* A result this large will not be in a cache when it is next read, and is better streamed. */
enum { CACHE_LINE = 64, BYTES_BEYOND_CACHE = 16 << 20, CAN_STREAM = VECTOR_BYTES > 16 };

/* Fills whole cache lines without first fetching them. */
INLINE void stream_lines(char *to, const char *from, int64_t bytes)
{
#if defined(X86)
    for (int64_t done = 0; done < bytes; done += VECTOR_BYTES)
        X86(stream_ps)((float *)(to + done), X86(loadu_ps)((const float *)(from + done)));
#else
    memcpy(to, from, (size_t)bytes);
#endif
}

INLINE void stream_row(char *to, const char *from, int64_t bytes)
{
    const int64_t head = (int64_t)(-(uintptr_t)to % CACHE_LINE);
    int64_t done = 0;
    if (bytes >= head + CACHE_LINE) {
        memcpy(to, from, (size_t)head);
        done = bytes - (bytes - head) % CACHE_LINE;
        stream_lines(to + head, from + head, done - head);
    }
    memcpy(to + done, from + done, (size_t)(bytes - done));
}

/* Before another thread may read what was streamed. */
INLINE void end_streaming(void)
{
#if defined(X86)
    _mm_sfence();
#endif
}

INLINE bool any_bits(bit_vector bits)
{
#if VECTOR_BYTES == 64
    return _mm512_test_epi64_mask(bits, bits) != 0;
#elif VECTOR_BYTES == 32
    return !_mm256_testz_si256(bits, bits);
#else
    return (bits[0] | bits[1]) != 0;
#endif
}

/* A bit for each lane in which a comparison held. */
INLINE unsigned lanes_set(key_vector mask)
{
#if VECTOR_BYTES == 64 && VXM_BITS == 32
    return _mm512_movepi32_mask((__m512i)mask);
#elif VECTOR_BYTES == 32 && VXM_BITS == 32
    return (unsigned)_mm256_movemask_ps((__m256)mask);
#else
    unsigned bits = 0;
    for (int i = 0; i < LANES; i++)
        bits |= (unsigned)(mask[i] & 1) << i;
    return bits;
#endif
}

#define PICK_BY_MASK(bits, which, comparison, a, b) \
    ((b) ^ (((a) ^ (b)) & (bit_vector)((lanes_##bits)(a)comparison(lanes_##bits)(b))))
#if defined(X86)
#define PICK_LANES(bits, which, comparison, a, b) X86(which##_epu##bits)(a, b)
#elif defined(__aarch64__)
#define PICK_LANES(bits, which, comparison, a, b) \
    (bit_vector) v##which##q_u##bits((lanes_##bits)(a), (lanes_##bits)(b))
#else
#define PICK_LANES PICK_BY_MASK
#endif

#define DEFINE_UNSIGNED_LANES(bits)                                                  \
    typedef uint##bits##_t unsigned_##bits;                                          \
    typedef unsigned_##bits lanes_##bits __attribute__((vector_size(VECTOR_BYTES))); \
    INLINE bit_vector lower_##bits(bit_vector a, bit_vector b)                       \
    {                                                                                \
        return PICK_LANES(bits, min, <, a, b);                                       \
    }                                                                                \
    INLINE bit_vector higher_##bits(bit_vector a, bit_vector b)                      \
    {                                                                                \
        return PICK_LANES(bits, max, >, a, b);                                       \
    }

DEFINE_UNSIGNED_LANES(8)
DEFINE_UNSIGNED_LANES(16)
DEFINE_UNSIGNED_LANES(32)
#if VECTOR_BYTES < 64
#undef PICK_LANES
#define PICK_LANES PICK_BY_MASK
#endif
DEFINE_UNSIGNED_LANES(64)

/* A bit for each lane of 32 bits in which they differ. */
INLINE unsigned unequal_32(bit_vector a, bit_vector b)
{
#if VECTOR_BYTES == 64
    return _mm512_cmpneq_epi32_mask(a, b);
#elif VECTOR_BYTES == 32
    return (unsigned)_mm256_movemask_ps((__m256)((lanes_32)a != (lanes_32)b));
#else
    const lanes_32 bits = (lanes_32)((lanes_32)a != (lanes_32)b) & (lanes_32){1, 2, 4, 8};
    return bits[0] | bits[1] | bits[2] | bits[3];
#endif
}

/* The higher of two, given the lower. Intel's cores take 512-bit maxima on one port only. */
#if VECTOR_BYTES == 64
#define OTHER_LANES(higher, a, b, lower) _mm512_ternarylogic_epi32(a, b, lower, 0x96)
#else
#define OTHER_LANES(higher, a, b, lower) higher(a, b)
#endif

typedef int16_t short_vector __attribute__((vector_size(VECTOR_BYTES)));

/* Adds one in the lanes whose value is below their limit. */
INLINE short_vector count_below(short_vector counts, short_vector values, short_vector limits)
{
#if VECTOR_BYTES == 64
    return (short_vector)_mm512_mask_sub_epi16(
        (__m512i)counts, _mm512_cmpgt_epi16_mask((__m512i)limits, (__m512i)values), (__m512i)counts,
        _mm512_set1_epi16(-1));
#else
    return counts - (values < limits);
#endif
}

/* Into the second-level cache. Any address will do. */
INLINE void prefetch(uintptr_t address)
{
    __builtin_prefetch((const void *)address, 0, 2); // NOLINT(performance-no-int-to-ptr)
}

/* a * b + c, fused where the CPU can. The vector and the scalar form always round alike. */
#if defined(X86) || defined(__aarch64__)
INLINE real multiply_add(real a, real b, real c)
{
    return VXM_BITS == 32 ? (real)fmaf((float)a, (float)b, (float)c) : (real)fma(a, b, c);
}

INLINE vector multiply_add_vector(vector a, vector b, vector c)
{
#if defined(X86) && VXM_BITS == 32
    return X86(fmadd_ps)(a, b, c);
#elif defined(X86)
    return X86(fmadd_pd)(a, b, c);
#elif VXM_BITS == 32
    return vfmaq_f32(c, a, b);
#else
    return vfmaq_f64(c, a, b);
#endif
}
#else
#define multiply_add(a, b, c) ((a) * (b) + (c))
#define multiply_add_vector(a, b, c) ((a) * (b) + (c))
#endif

#if defined(X86) && VXM_BITS == 32
#define HAS_TRANSPOSE

/* Swaps the rows and columns of a square of LANES vectors. */
INLINE void transpose(vector *square)
{
    vector pairs[LANES], quads[LANES];
    UNROLL
    for (int i = 0; i < LANES; i += 2) {
        pairs[i] = X86(unpacklo_ps)(square[i], square[i + 1]);
        pairs[i + 1] = X86(unpackhi_ps)(square[i], square[i + 1]);
    }
    UNROLL
    for (int i = 0; i < LANES; i += 4) {
        quads[i] = X86(shuffle_ps)(pairs[i], pairs[i + 2], 0x44);
        quads[i + 1] = X86(shuffle_ps)(pairs[i], pairs[i + 2], 0xee);
        quads[i + 2] = X86(shuffle_ps)(pairs[i + 1], pairs[i + 3], 0x44);
        quads[i + 3] = X86(shuffle_ps)(pairs[i + 1], pairs[i + 3], 0xee);
    }
    /* Each 4 x 4 block is done; what remains is to move the blocks. */
    UNROLL
    for (int i = 0; i < 4; i++) {
#if VECTOR_BYTES == 32
        square[i] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x20);
        square[i + 4] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x31);
#else
        const vector even_top = _mm512_shuffle_f32x4(quads[i], quads[i + 4], 0x88);
        const vector odd_top = _mm512_shuffle_f32x4(quads[i], quads[i + 4], 0xdd);
        const vector even_bottom = _mm512_shuffle_f32x4(quads[i + 8], quads[i + 12], 0x88);
        const vector odd_bottom = _mm512_shuffle_f32x4(quads[i + 8], quads[i + 12], 0xdd);
        square[i] = _mm512_shuffle_f32x4(even_top, even_bottom, 0x88);
        square[i + 4] = _mm512_shuffle_f32x4(odd_top, odd_bottom, 0x88);
        square[i + 8] = _mm512_shuffle_f32x4(even_top, even_bottom, 0xdd);
        square[i + 12] = _mm512_shuffle_f32x4(odd_top, odd_bottom, 0xdd);
#endif
    }
}
#endif

/* LANES voxels from any address, widened. With a constant type this is two or three instructions.
 */
INLINE vector load_vector(const char *from, int type)
{
#if defined(X86) && VXM_BITS == 32
#if VECTOR_BYTES == 64
#define LOAD_BYTES _mm_loadu_si128((const void *)from)
#define LOAD_WORDS _mm256_loadu_si256((const void *)from)
#else
#define LOAD_BYTES _mm_loadl_epi64((const void *)from)
#define LOAD_WORDS _mm_loadu_si128((const void *)from)
#endif
    if (type == VXM_UINT8)
        return X86(cvtepi32_ps)(X86(cvtepu8_epi32)(LOAD_BYTES));
    if (type == VXM_INT8)
        return X86(cvtepi32_ps)(X86(cvtepi8_epi32)(LOAD_BYTES));
    if (type == VXM_UINT16)
        return X86(cvtepi32_ps)(X86(cvtepu16_epi32)(LOAD_WORDS));
    if (type == VXM_INT16)
        return X86(cvtepi32_ps)(X86(cvtepi16_epi32)(LOAD_WORDS));
#endif
    WITH_VOXEL_TYPE(type, voxel stored __attribute__((vector_size(LANES * sizeof(voxel))));
                    memcpy(&stored, from, sizeof stored);
                    return __builtin_convertvector(stored, vector))
}

#endif
