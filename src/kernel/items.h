/* Item kernels are written once, as a function of one item. A GPU gives each item a thread, and the
 * CPU takes them in a loop, from a *_simd.c that includes the .cl file. Items may meet in the same
 * words of memory through the atomic operations. */
#ifndef VXM_KERNEL_ITEMS_H
#define VXM_KERNEL_ITEMS_H

#include "kernel/scalar.h"

/* The body has the buffers of VXM_BUFFERS, its arguments at `a`, and the number `item`. */
#define ITEM_FUNCTION(name, type) INLINE void name##_item(VXM_BUFFERS, const type *a, uint32_t item)

#ifdef VXM_ON_GPU

#include "kernel/gpu.h"

/* The segments of a warp interleave, so that any alignment coalesces. */
enum { SEGMENT = VXM_GPU_SEGMENT, SEGMENT_STEP = VXM_WARP, GROUP = 1 };

#define ITEM_KERNEL(name, type)                                                        \
    ITEM_FUNCTION(name, type);                                                         \
    KERNEL(name, VXM_BLOCK_THREADS, const type a)                                      \
    {                                                                                  \
        if (GRID_THREAD < a.items.total)                                               \
            name##_item(in, out, table, scratch, operand0, operand1, &a, GRID_THREAD); \
    }                                                                                  \
    ITEM_FUNCTION(name, type)

/* Of a word that other threads may be writing. */
#define LOAD_LATEST(type, address) (*(GLOBAL const volatile type *)(address))
#define STORE_LATEST(type, address, value) (*(GLOBAL volatile type *)(address) = (value))
#ifdef __OPENCL_VERSION__
#define ATOMIC_MIN(address, value) atomic_min(address, value)
#define HIGH_PRODUCT(a, b) mul_hi((uint64_t)(a), (uint64_t)(b))
#else
#define ATOMIC_MIN(address, value) atomicMin(address, value)
#define HIGH_PRODUCT(a, b) __umul64hi(a, b)
#endif
#define TRAILING_ZEROS(bits) (31 - LEADING_ZEROS((bits) & (0U - (bits))))
/* As in kernel/simd.h. */
#define multiply_add fma

#else

/* In brackets, so that it is not pasted into a GPU's source. */
#include <kernel/view.h>

enum { SEGMENT = VXM_CPU_SEGMENT, SEGMENT_STEP = 1 };
#define GROUP LANES
#define GROUP_ON(site) ((site)->device->runs_on_host ? GROUP : 1)

#define ITEM_KERNEL(name, type)                                                                 \
    ITEM_FUNCTION(name, type);                                                                  \
    static void name(const void *user, int64_t first, int64_t end, int thread)                  \
    {                                                                                           \
        const vxm_launch launch = *(const vxm_launch *)user;                                    \
        void *const *buffers = launch.buffers;                                                  \
        const type a = *(const type *)launch.arguments;                                         \
        for (int64_t item = first; item < end; item++)                                          \
            name##_item(buffers[0], buffers[1], buffers[2], buffers[3], buffers[4], buffers[5], \
                        &a, (uint32_t)item);                                                    \
    }                                                                                           \
    ITEM_FUNCTION(name, type)

/* Names an item kernel for vxm_run_items. */
#define ITEMS(name) ((vxm_item_kernel){#name, name})
#define GPU_ITEMS(name) ((vxm_item_kernel){#name, NULL})
/* This build's own of VXM_GPU_MODULES. */
#define OWN_MODULE(name) MODULE_OF_BITS(name, VXM_BITS)
#define MODULE_OF_BITS(name, bits) MODULE_NAMED(name, bits)
#define MODULE_NAMED(name, bits) (&vxm_module_##name##_##bits)

#define LOAD_LATEST(type, address) __atomic_load_n((const type *)(address), __ATOMIC_RELAXED)
#define STORE_LATEST(type, address, value) \
    __atomic_store_n((type *)(address), value, __ATOMIC_RELAXED)
#define ATOMIC_ADD64(address, value) __atomic_fetch_add(address, value, __ATOMIC_RELAXED)
#define ATOMIC_OR(address, value) __atomic_fetch_or(address, value, __ATOMIC_RELAXED)
#define HIGH_PRODUCT(a, b) ((uint64_t)(__extension__(unsigned __int128)(a) * (b) >> 64))
#define LEADING_ZEROS(bits) __builtin_clz(bits)
#define TRAILING_ZEROS(bits) __builtin_ctz(bits)

/* Each returns the word as it was. */
#define DEFINE_ATOMIC_PICK(name, type, comparison)                                        \
    INLINE type name(type *address, type value)                                           \
    {                                                                                     \
        type old = __atomic_load_n(address, __ATOMIC_RELAXED);                            \
        while (value comparison old &&                                                    \
               !__atomic_compare_exchange_n(address, &old, value, true, __ATOMIC_RELAXED, \
                                            __ATOMIC_RELAXED))                            \
            ;                                                                             \
        return old;                                                                       \
    }
DEFINE_ATOMIC_PICK(ATOMIC_MIN, uint32_t, <)
DEFINE_ATOMIC_PICK(ATOMIC_MAX, uint32_t, >)
DEFINE_ATOMIC_PICK(ATOMIC_MAX64, uint64_t, >)

INLINE int ONES_IN_32(uint32_t bits)
{
#if defined(__POPCNT__) || !defined(__x86_64__)
    return __builtin_popcount(bits);
#else
    /* GCC would call a function. */
    bits -= bits >> 1 & 0x55555555U;
    bits = (bits & 0x33333333U) + (bits >> 2 & 0x33333333U);
    return (int)(((bits + (bits >> 4)) & 0x0f0f0f0fU) * 0x01010101U >> 24);
#endif
}

#endif

#define LOWER(a, b) ((a) < (b) ? (a) : (b))
#define HIGHER(a, b) ((a) > (b) ? (a) : (b))

/* Splits a number into an index for each axis up to `last`, and gives the others 0. */
INLINE void split_number(uint32_t number, const uint32_t *count, uint32_t *index, const int last)
{
    UNROLL
    for (int a = VXM_X; a >= 0; a--) {
        index[a] = 0;
        if (a <= last && count[a] > 1 && number) {
            const uint32_t rest = number / count[a];
            index[a] = number - rest * count[a];
            number = rest;
        }
    }
}

/* Gives the index of a segment's first voxel, and returns how many it has, SEGMENT_STEP apart. */
INLINE int find_segment(const vxm_items *items, uint32_t item, uint32_t *index)
{
    split_number(item, items->count, index, VXM_X);
    index[VXM_X] += index[VXM_X] / SEGMENT_STEP * (SEGMENT - 1) * SEGMENT_STEP;
    return (int)LOWER((uint32_t)SEGMENT, (items->width - 1 - index[VXM_X]) / SEGMENT_STEP + 1);
}

/* `i` is each voxel's distance from the first. */
#define EACH_PLACE(i, count) for (int i = 0; (i) < (count)*SEGMENT_STEP; (i) += SEGMENT_STEP)
/* The same, so that a GPU keeps the segment's values in registers, at OWN(i), and reads them all at
 * once. The CPU makes a vector loop. */
#ifdef VXM_ON_GPU
#define EACH_VOXEL_FROM(i, first, end)                             \
    UNROLL                                                         \
    for (int i = 0; i < SEGMENT * SEGMENT_STEP; i += SEGMENT_STEP) \
        if (i >= (first) && i < (end))
#else
#define EACH_VOXEL_FROM(i, first, end) for (int i = (first); (i) < (end); (i)++)
#endif
#define EACH_VOXEL(i, count) EACH_VOXEL_FROM(i, 0, (count)*SEGMENT_STEP)
#define OWN(i) ((i) / SEGMENT_STEP)
/* An item that has much to keep for each column takes a group of them: one on a GPU, and on the CPU
 * a vector's worth. */
#ifdef VXM_ON_GPU
#define EACH_IN_GROUP(i) EACH(i, GROUP)
#else
#define EACH_IN_GROUP(i) NO_UNROLL for (int i = 0; (i) < GROUP; (i)++)
#endif
/* Runs the statement for some of them. A whole group becomes one vector instruction. */
#define EACH_WANTED(i, first, end, statement)     \
    if ((first) <= 0 && (end) >= GROUP) {         \
        EACH_IN_GROUP(i)                          \
            statement;                            \
    } else if (GROUP > 1) {                       \
        for (int i = (first); (i) < (end); (i)++) \
            statement;                            \
    }

INLINE int64_t offset_by_strides(const int64_t *stride, const uint32_t *index)
{
    int64_t offset = 0;
    UNROLL
    for (int a = 0; a < VXM_AXES; a++)
        offset += stride[a] * index[a];
    return offset;
}

INLINE int64_t offset_of_index(const vxm_layout *layout, const uint32_t *index)
{
    return layout->offset + offset_by_strides(layout->stride, index);
}

INLINE int64_t offset_of_row(const vxm_layout *layout, const uint32_t *count, uint32_t row)
{
    uint32_t index[VXM_AXES];
    split_number(row, count, index, VXM_Y);
    return offset_of_index(layout, index);
}

INLINE int bit_length(uint64_t bits)
{
    return bits >> 32 ? 64 - LEADING_ZEROS((uint32_t)(bits >> 32))
           : bits     ? 32 - LEADING_ZEROS((uint32_t)bits)
                      : 0;
}

#ifndef VXM_NO_FLOAT64
/* A bit for each of up to 32 voxels, `step` bytes apart, that is neither NaN nor `background`. That
 * is a value of the type, or NaN. */
INLINE uint32_t foreground_bits(GLOBAL const char *from, int type, int64_t step, int count,
                                double background)
{
    uint32_t bits = 0;
    const bool has_background = !isnan(background);
    if (type == VXM_UINT8 && step == 1 && count == 32 && has_background &&
        ((uint64_t)from & 7) == 0) {
        const uint64_t ones = 0x0101010101010101UL, low = 0x7f * ones;
        UNROLL
        for (int i = 0; i < 4; i++) {
            const uint64_t eight = ((GLOBAL const uint64_t *)from)[i] ^ (uint8_t)background * ones;
            /* The product gathers the lowest bit of each byte in the highest byte. */
            const uint64_t differs = ((((eight & low) + low) | eight) >> 7) & ones;
            bits |= (uint32_t)(differs * 0x0102040810204080UL >> 56) << 8 * i;
        }
        return bits;
    }
    WITH_ANY_TYPE(
        type, const voxel plain = (voxel)(has_background ? background : 0);
        for (int i = 0; i < count; i++) {
            const voxel value = *(GLOBAL const voxel *)(from + i * step);
            const bool is_above = value > plain;
            bits |= (uint32_t)(is_above | (value < plain) | (!has_background & (value <= plain)))
                    << i;
        })
    return bits;
}
#endif

/* A voxel as a label, with NaN as 0. Sets `*is_faulty` for a fraction, or one outside of uint32. */
INLINE uint32_t label_at(GLOBAL const char *from, int type, bool *is_faulty)
{
    if (type == VXM_UINT32)
        return *(GLOBAL const uint32_t *)from;
    WITH_ANY_TYPE(type, const voxel value = *(GLOBAL const voxel *)from;
                  const bool is_within = value > 0 && ((voxel)0.5F == 0 || value < 0x1p32F);
                  const uint32_t label = is_within ? (uint32_t)value : 0;
                  *is_faulty |= (voxel)label < value || (voxel)label > value; return label)
}

#endif
