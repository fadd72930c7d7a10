/* The scale of one label's sums, which the kernels and the table derive alike from its extremes. */
#ifndef VXM_STEPS_REGIONS_FIXED_POINT_H
#define VXM_STEPS_REGIONS_FIXED_POINT_H

#include "kernel/items.h"
#include "steps/regions/regions_shared.h"

INLINE vxm_sum_scale scale_of_keys(uint64_t lowest, uint64_t highest, int width, int sum_bits)
{
    const uint64_t low = vxm_bits_of_key(lowest, width), high = vxm_bits_of_key(highest, width);
    vxm_sum_scale scale;
    scale.exponent = HIGHER(vxm_exponent_of(low, width), vxm_exponent_of(high, width));
    scale.lowest = vxm_fixed_point(low, width, scale.exponent);
    const int bits =
        bit_length((uint64_t)(vxm_fixed_point(high, width, scale.exponent) - scale.lowest));
    scale.shift = HIGHER(bits - sum_bits, 0);
    return scale;
}

/* How many bits of a key below a percentile's digit are still unknown. */
INLINE int digit_shift(uint64_t low, uint64_t high, int digit_bits)
{
    return HIGHER(bit_length(high - low) - digit_bits, 0);
}

#endif
