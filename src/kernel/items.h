/* For work that is written once as a function of one item, which a GPU gives a thread of its own and
 * the CPU takes in a loop. Items may meet in the same words of memory through these operations. */
#ifndef VXM_KERNEL_ITEMS_H
#define VXM_KERNEL_ITEMS_H

#include "kernel/scalar.h"

#ifdef VXM_ON_GPU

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

#else

#define LOAD_LATEST(type, address) __atomic_load_n((const type *)(address), __ATOMIC_RELAXED)
#define STORE_LATEST(type, address, value) \
    __atomic_store_n((type *)(address), value, __ATOMIC_RELAXED)
#define ATOMIC_ADD64(address, value) __atomic_fetch_add(address, value, __ATOMIC_RELAXED)
#define ATOMIC_OR(address, value) __atomic_fetch_or(address, value, __ATOMIC_RELAXED)
#define HIGH_PRODUCT(a, b) ((uint64_t)(__extension__(unsigned __int128)(a) * (b) >> 64))
#define LEADING_ZEROS(bits) __builtin_clz(bits)
#define TRAILING_ZEROS(bits) __builtin_ctz(bits)

/* Each returns the word as it was. */
#define DEFINE_ATOMIC_PICK(name, type, comparison)                                         \
    INLINE type name(type *address, type value)                                            \
    {                                                                                      \
        type old = __atomic_load_n(address, __ATOMIC_RELAXED);                             \
        while (value comparison old &&                                                     \
               !__atomic_compare_exchange_n(address, &old, value, true, __ATOMIC_RELAXED,  \
                                            __ATOMIC_RELAXED))                             \
            ;                                                                              \
        return old;                                                                        \
    }
DEFINE_ATOMIC_PICK(ATOMIC_MIN, uint32_t, <)
DEFINE_ATOMIC_PICK(ATOMIC_MAX, uint32_t, >)
DEFINE_ATOMIC_PICK(ATOMIC_MAX64, uint64_t, >)

/* The baseline instruction set has no instruction for this, and GCC would call a function. */
INLINE int ONES_IN_32(uint32_t bits)
{
    bits -= bits >> 1 & 0x55555555U;
    bits = (bits & 0x33333333U) + (bits >> 2 & 0x33333333U);
    return (int)(((bits + (bits >> 4)) & 0x0f0f0f0fU) * 0x01010101U >> 24);
}

#endif

/* Splits the number of a row into an index for each axis but the last, which gets 0. */
INLINE void index_of_row(uint32_t row, const uint32_t *count, uint32_t *index)
{
    index[VXM_X] = 0;
    UNROLL
    for (int a = VXM_Y; a >= 0; a--) {
        index[a] = 0;
        if (count[a] > 1) {
            const uint32_t rest = row / count[a];
            index[a] = row - rest * count[a];
            row = rest;
        }
    }
}

INLINE int64_t offset_of_index(const vxm_layout *layout, const uint32_t *index)
{
    int64_t offset = layout->offset;
    UNROLL
    for (int a = 0; a < VXM_AXES; a++)
        offset += layout->stride[a] * index[a];
    return offset;
}

INLINE int64_t offset_of_row(const vxm_layout *layout, const uint32_t *count, uint32_t row)
{
    uint32_t index[VXM_AXES];
    index_of_row(row, count, index);
    return offset_of_index(layout, index);
}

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
            const uint64_t eight =
                ((GLOBAL const uint64_t *)from)[i] ^ (uint8_t)background * ones;
            /* The product gathers the lowest bit of each byte in the highest byte. */
            const uint64_t differs = ((((eight & low) + low) | eight) >> 7) & ones;
            bits |= (uint32_t)(differs * 0x0102040810204080UL >> 56) << 8 * i;
        }
        return bits;
    }
    WITH_ANY_TYPE(type, const voxel plain = (voxel)(has_background ? background : 0);
                  for (int i = 0; i < count; i++) {
                      const voxel value = *(GLOBAL const voxel *)(from + i * step);
                      const bool is_above = value > plain;
                      bits |= (uint32_t)(is_above | (value < plain) | (!has_background & (value <= plain))) << i;
                  })
    return bits;
}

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
