/* Every figure is gathered as integers, so that no order of tiles, threads or devices changes it.
 */
#ifndef VXM_STEPS_STATISTICS_SHARED_H
#define VXM_STEPS_STATISTICS_SHARED_H

#include "kernel/shared.h"

/* The uint64 words of a group's head in the reduction's state. The first two merge by maximum: the
 * key of the highest finite value, and the inverted key of the lowest. Sums have four limbs, of two
 * words each. */
enum {
    VXM_HIGHEST,
    VXM_LOWEST,
    VXM_NANS,
    VXM_BELOW,
    VXM_ABOVE,
    VXM_SUMS,
    VXM_HEAD_WORDS = VXM_SUMS + 8
};
enum { VXM_LIMB_BITS = 40 };
/* The counters that a GPU block has to itself. */
enum { VXM_LOCAL_COUNTERS = 11264 };

typedef struct vxm_bins {
    double low, step, high, scale;
    int32_t count, unused;
} vxm_bins;

/* What one kernel call gathers. Values times `scale` stay below 2^40; distances from `centre` times
 * `spread_scale` below 2^20. A digit is the bits of a key from `shift` on, if those above it are
 * `prefix`, which comes with zeros in the digit's place. */
typedef struct vxm_gathering {
    vxm_bins bins; /* for digits, just the count */
    double scale, centre, spread_scale;
    uint64_t prefix;
    int64_t head, counts; /* offsets in the state */
    int32_t shift, type;
} vxm_gathering;

typedef struct vxm_statistics_arguments {
    vxm_gathering gathering;
    vxm_layout in;
    double margin;            /* an estimate this near a bin's middle is in that bin */
    uint32_t count[VXM_AXES]; /* with x in warps */
    uint32_t warps, grid_warps;
    int32_t width, copy_bits;
} vxm_statistics_arguments;

INLINE double vxm_edge_of(const vxm_bins *bins, int32_t edge)
{
    return (double)edge * bins->step + bins->low;
}

/* The bin of a value, as NumPy finds it; or the count of bins plus VXM_NANS, VXM_BELOW or
 * VXM_ABOVE. */
INLINE int32_t vxm_bin_of(const vxm_bins *bins, double value)
{
    if (!(value >= bins->low && value <= bins->high))
        return bins->count + (isnan(value) ? VXM_NANS : value < bins->low ? VXM_BELOW : VXM_ABOVE);
    int32_t bin = (int32_t)((value - bins->low) * bins->scale);
    bin = bin < bins->count ? bin : bins->count - 1;
    while (value < vxm_edge_of(bins, bin))
        bin--;
    while (bin + 1 < bins->count && value >= vxm_edge_of(bins, bin + 1))
        bin++;
    return bin;
}

typedef union vxm_double_bits {
    double value;
    uint64_t bits;
} vxm_double_bits;

INLINE uint64_t vxm_key_of_double(double value)
{
    vxm_double_bits both;
    both.value = value + 0.0;
    return both.bits ^ (((uint64_t)0 - (both.bits >> 63)) | (uint64_t)1 << 63);
}

/* Takes the nearest whole number out of `rest`, and returns it in two's complement. */
INLINE uint64_t vxm_take_whole(double *rest)
{
    vxm_double_bits both;
    both.value = *rest + 0x1.8p52;
    *rest = (*rest - (both.value - 0x1.8p52)) * 0x1p40;
    return both.bits - 0x4338000000000000UL;
}

/* Adds a value and its squared distance from the centre, each as two limbs. A limb has room for
 * 2^22 of them. */
INLINE void vxm_add_to_sums(uint64_t *limbs, double value, const vxm_gathering *gathering)
{
    const bool finite = fabs(value) < (double)INFINITY;
    const double distance = finite ? (value - gathering->centre) * gathering->spread_scale : 0;
    double scaled = finite ? value * gathering->scale : 0, square = distance * distance;
    limbs[0] += vxm_take_whole(&scaled);
    limbs[1] += vxm_take_whole(&scaled);
    limbs[2] += vxm_take_whole(&square);
    limbs[3] += vxm_take_whole(&square);
}

/* The low and the high word of a limb, which many of them can be added to without overflow. */
INLINE uint64_t vxm_word_of_limb(uint64_t limb, int high)
{
    return high ? (uint64_t)((int64_t)limb >> 32) : limb & 0xffffffffU;
}

#endif
