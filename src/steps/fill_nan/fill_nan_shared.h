#ifndef VXM_STEPS_FILL_NAN_SHARED_H
#define VXM_STEPS_FILL_NAN_SHARED_H

#include "kernel/shared.h"

typedef struct vxm_fill_arguments {
    vxm_layout in, out;
    int64_t indices[2];
    uint32_t count[VXM_AXES]; /* with x in warps */
    int32_t width, unused;
} vxm_fill_arguments;

#ifdef VXM_BITS
#include "kernel/scalar.h"

/* The lower median of the finite values at three rows and three columns; -1 is outside the frame.
 */
INLINE real median_of_finite(GLOBAL const char *frame, int64_t row_step, GLOBAL const int32_t *rows,
                             GLOBAL const int32_t *columns)
{
    key keys[9];
    int count = 0;
    UNROLL
    for (int i = 0; i < 9; i++) {
        const int32_t row = rows[i / 3], column = columns[i % 3];
        const real value = row < 0 || column < 0
                               ? (real)INFINITY
                               : ((GLOBAL const real *)(frame + row * row_step))[column];
        keys[i] = is_finite(value) ? key_of_real(value, 0) : KEY_NAN;
        count += is_finite(value);
    }
    key middle = 0;
    UNROLL
    for (int i = 0; i < 9; i++) {
        int below = 0;
        UNROLL
        for (int j = 0; j < 9; j++)
            below += keys[j] < keys[i];
        middle = below <= (count - 1) / 2 && keys[i] > middle ? keys[i] : middle;
    }
    return count ? real_of_key(middle, 0) : 0;
}

#endif
#endif
