/* Figures of each label, gathered as integers so that no order of tiles, threads or devices changes
 * them. A reduction's state has a row of 64-bit words for each label of each volume, and all of
 * those again for each time point or channel that an image has beyond the labels. */
#ifndef VXM_STEPS_REGIONS_SHARED_H
#define VXM_STEPS_REGIONS_SHARED_H

#include "kernel/shared.h"

/* An item is a block of a frame. */
enum { VXM_GPU_BLOCK_ROWS = 32, VXM_GPU_BLOCK_COLUMNS = 4 };
enum { VXM_CPU_BLOCK_ROWS = 8, VXM_CPU_BLOCK_COLUMNS = 64 };

/* The words of a row of geometry. Sums and bounds are along depth, y and x. A bound has the
 * inverted first index in its low half and the end in its high one, so both merge by maximum. The
 * sums of products, zz, yy, xx, zy, zx and yx, have two words each. */
enum {
    VXM_VOXEL_COUNT,
    VXM_INDEX_SUMS,
    VXM_BOUNDS = VXM_INDEX_SUMS + 3,
    VXM_INDEX_PRODUCTS = VXM_BOUNDS + 3,
    VXM_SHAPE_WORDS = VXM_INDEX_PRODUCTS + 12
};

/* The first word of each figure in a row of intensities, or -1. The extremes are two keys: the
 * highest, and the inverted lowest. */
typedef struct vxm_intensity_words {
    int32_t extremes, count, sum, squares;
    int32_t sum_is_wide, squares_are_wide; /* of two words */
} vxm_intensity_words;

typedef struct vxm_region_arguments {
    vxm_items items;
    vxm_layout labels, image, out;
    int64_t first[VXM_AXES], count[VXM_AXES];
    /* What a step along each axis adds to the number of the volume, and of the copy of its rows. */
    int64_t volume_stride[VXM_AXES], copy_stride[VXM_AXES];
    /* Offsets in the table buffer: of the flag, of each volume's first row, of each row's key if
     * there are keys, and of what the kernel needs besides. */
    int64_t flag, first_rows, keys, extra;
    int64_t state, rows;
    vxm_intensity_words words;
    int32_t has_keys, key_shift; /* without keys, label n has a volume's row n - 1 */
    int32_t row_words, digit_bits, sum_bits, percent_count, type;
    int32_t depth_axis; /* or -1 */
} vxm_region_arguments;

/* Floats are summed in fixed point, on a scale of their own for each label. The exponent is that of
 * its largest value, which then has 61 bits. `bits` has a float's, of a type of `width` bits. */
INLINE int32_t vxm_exponent_of(uint64_t bits, int width)
{
    const int32_t stored =
        width == 32 ? (int32_t)(bits >> 23 & 0xff) : (int32_t)(bits >> 52 & 0x7ff);
    return stored ? stored : 1;
}

INLINE int64_t vxm_fixed_point(uint64_t bits, int width, int32_t exponent)
{
    const int digits = width == 32 ? 23 : 52;
    const uint64_t one = (uint64_t)1 << digits,
                   magnitude = bits & (((uint64_t)1 << (width - 1)) - 1);
    const uint64_t significand = ((magnitude & (one - 1)) | (magnitude >= one ? one : 0))
                                 << (60 - digits);
    const int32_t shift = exponent - vxm_exponent_of(bits, width);
    const int64_t fixed = (uint32_t)shift < 62 ? (int64_t)(significand >> shift) : 0;
    return bits == magnitude ? fixed : -fixed;
}

INLINE uint64_t vxm_bits_of_key(uint64_t ordered, int width)
{
    const uint64_t sign = (uint64_t)1 << (width - 1);
    return ordered & sign ? ordered ^ sign : ordered ^ (sign | (sign - 1));
}

/* What is summed is a value's fixed point less `lowest`, rounded off by `shift` bits. */
typedef struct vxm_sum_scale {
    int64_t lowest;
    int32_t exponent, shift;
} vxm_sum_scale;

#endif
