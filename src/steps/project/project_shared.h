/* What the back ends of `project` share. Sums run along the axis in order, in float64, so that
 * their bits depend on nothing but the data.
 *
 * The planes of the state:  max, min: the key.  argmax: the key, and its index.
 * sum, mean: the sum.  std: the first value, and the sums of the differences from it and of their
 * squares, which do not cancel as the plain sums would. */
#ifndef VXM_STEPS_PROJECT_SHARED_H
#define VXM_STEPS_PROJECT_SHARED_H

#include "kernel/shared.h"

enum { VXM_MAX, VXM_MIN, VXM_SUM, VXM_MEAN, VXM_STD, VXM_MEDIAN, VXM_ARGMAX };

typedef struct vxm_projection {
    int64_t length; /* of the whole axis */
    int32_t op, axis;
} vxm_projection;

typedef struct vxm_project_arguments {
    vxm_projection projection;
    vxm_layout in, out, state;
    int64_t state_pitch, in_step, first;
    uint32_t count[VXM_AXES];
    int32_t depth, in_type, out_type, unused;
} vxm_project_arguments;

#ifdef VXM_BITS
#include "kernel/scalar.h"

INLINE key flip_of(int op)
{
    return op == VXM_MIN ? KEY_NAN : 0;
}

/* NumPy's argmax takes -0 and +0 as a tie. */
INLINE real zero_of(int op)
{
    return op == VXM_ARGMAX ? (real)0.0F : (real)-0.0F;
}

#ifndef VXM_NO_FLOAT64
INLINE double result_of_state(const vxm_projection *projection, int in_type,
                              GLOBAL const char *state, int64_t pitch)
{
    const int op = projection->op;
    const double length = (double)projection->length;
    if (op == VXM_MAX || op == VXM_MIN)
        return value_of_key(*(GLOBAL const key *)state, in_type, flip_of(op));
    if (op == VXM_ARGMAX)
        return (double)*(GLOBAL const key *)(state + pitch);
    if (op != VXM_STD)
        return *(GLOBAL const double *)state / (op == VXM_MEAN ? length : 1);
    const double mean = *(GLOBAL const double *)(state + pitch) / length;
    const double variance = *(GLOBAL const double *)(state + 2 * pitch) / length - mean * mean;
    return sqrt(variance < 0 ? 0 : variance);
}

/* From the keys of ranks (length - 1) / 2 and length / 2, and the highest. */
INLINE double median_of_keys(key lower, key upper, key highest, int type)
{
    if (type >= VXM_FLOAT32 && highest == KEY_NAN)
        return quiet_nan();
    const double low = value_of_key(lower, type, 0);
    return lower == upper ? low : low / 2 + value_of_key(upper, type, 0) / 2;
}
#endif
#endif

#endif
