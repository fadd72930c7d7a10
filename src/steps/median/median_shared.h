/* The median works on keys: a one-to-one map of a voxel's bits onto unsigned integers in the order
 * of the values, with every NaN at the bottom. */
#ifndef VXM_STEPS_MEDIAN_SHARED_H
#define VXM_STEPS_MEDIAN_SHARED_H

#include "kernel/shared.h"

/* Flags. With neither, every voxel is replaced. */
enum { VXM_BRIGHT = 1, VXM_DARK = 2 };

/* The GPU's networks: the threads of a block, and the rows of each one's column of outputs. Packed
 * keys have twice the rows. */
#define VXM_MEDIAN_THREADS(size, depth) ((size) == 3 && (depth) == 1 ? 256 : 128)
#define VXM_MEDIAN_ROWS(size) ((size) == 3 ? 16 : 32)
enum { VXM_WIDE_ROWS = 8, VXM_WIDE_COLUMNS = 8 }; /* of one thread of wide_median_3 */
/* Bit planes: a block's words, and the most columns of a window in each kernel, with words of 32
 * and of 64 rows. */
enum { VXM_PLANE_WORDS = 6016 };
#define VXM_PLANE_KERNELS(X) \
    X(32, 8) X(32, 12) X(32, 16) X(32, 25) X(32, 32) X(32, 52) X(64, 42) X(64, 52) X(64, 64)
/* Other windows of few voxels: the most in each kernel, and the outputs of one thread. */
#define VXM_SMALL_KERNELS(X) X(3) X(5) X(9) X(13) X(17) X(21) X(25) X(31)
enum { VXM_LARGEST_SMALL = 31, VXM_MOST_SPARE_TAPS = 5, VXM_SMALL_ROWS = 48 };
/* The outputs of one GPU thread for any other window. */
enum { VXM_SEARCH_ROWS = 4 };

typedef struct vxm_median {
    uint64_t negative_flip, offset; /* for 32 and 64 bits: the key is (bits ^ flip) + offset */
    uint64_t nan_end;               /* the keys below it are NaN */
    double threshold;
    uint32_t whole_threshold;
    uint32_t small_flip;    /* for 8 and 16 bits: the key is bits ^ small_flip */
    uint32_t highest_plain; /* up to 32 bits: those of the type's highest value */
    int32_t size[3], item, outliers;
} vxm_median;

typedef struct vxm_median_arguments {
    vxm_median median;
    vxm_layout in, out, padded;
    int64_t indices[3];
    uint32_t count[VXM_AXES];
    int32_t height, width;
    int32_t strip;            /* the columns of outputs of a block, for bit planes */
    uint32_t one, minus_one;  /* factors that the compiler cannot see through */
    int32_t voxel_strides[3]; /* of `in` along z, y and x, for small windows */
} vxm_median_arguments;

#ifdef VXM_BITS
#include "kernel/scalar.h"

INLINE GLOBAL const int32_t *indices_of(GLOBAL const char *scratch, const vxm_median_arguments *a,
                                        int axis)
{
    return (GLOBAL const int32_t *)(scratch + a->indices[axis - VXM_Z]);
}

INLINE key flip_negative(key bits, const vxm_median *median)
{
    return bits ^ (((key)0 - (bits >> (VXM_BITS - 1))) & (key)median->negative_flip);
}

INLINE key wide_key(key bits, const vxm_median *median)
{
    return flip_negative(bits, median) + (key)median->offset;
}

INLINE key wide_bits(key ordered, const vxm_median *median)
{
    return flip_negative(ordered - (key)median->offset, median);
}

INLINE key replace_whole_outlier(key centre, key middle, const vxm_median *median)
{
    const key distance = centre > middle ? centre - middle : middle - centre;
    const int side = centre > middle ? VXM_BRIGHT : VXM_DARK;
    return (distance > median->whole_threshold) & ((median->outliers & side) != 0) ? middle
                                                                                   : centre;
}

#ifdef VXM_NO_FLOAT64
/* `outliers` does not run on such a device. */
#define replace_real_outlier replace_whole_outlier
#else
INLINE double wide_value(key ordered, const vxm_median *median)
{
    real_bits both;
    both.bits = wide_bits(ordered, median);
    return (double)both.value;
}

INLINE key replace_real_outlier(key centre, key middle, const vxm_median *median)
{
    const double excess = wide_value(centre, median) - wide_value(middle, median);
    const double above = median->outliers & VXM_BRIGHT ? median->threshold : (double)INFINITY;
    const double below = median->outliers & VXM_DARK ? median->threshold : (double)INFINITY;
    return (excess > above) | (-excess > below) ? middle : centre;
}
#endif

INLINE key median_unless_nan(key centre, key middle, const vxm_median *median)
{
    return centre < (key)median->nan_end ? centre : middle;
}

/* What the step makes of a voxel and the middle of its window. */
INLINE key choose_key(key centre, key middle, const vxm_median *median)
{
    if (!median->outliers)
        return median_unless_nan(centre, middle, median);
    return median->nan_end ? replace_real_outlier(centre, middle, median)
                           : replace_whole_outlier(centre, middle, median);
}

INLINE key load_key(GLOBAL const char *from, const vxm_median *median)
{
    if (median->item > 2)
        return wide_key(*(GLOBAL const key *)from, median);
    return (median->item == 2 ? *(GLOBAL const uint16_t *)from : *(GLOBAL const uint8_t *)from) ^
           median->small_flip;
}

INLINE key key_of_zero(const vxm_median *median)
{
    return (key)median->offset ^ median->small_flip;
}

INLINE void store_key(GLOBAL char *to, key ordered, const vxm_median *median)
{
    if (median->item > 2)
        *(GLOBAL key *)to = wide_bits(ordered, median);
    else if (median->item == 2)
        *(GLOBAL uint16_t *)to = (uint16_t)(ordered ^ median->small_flip);
    else
        *(GLOBAL uint8_t *)to = (uint8_t)(ordered ^ median->small_flip);
}

#endif
#endif
